"""The public cohorts of the reference data, as what predictors learn from."""

from functools import cache

import numpy as np
import pandas as pd

from cytocore.flow.files import read_events
from cytocore.flow.preprocessing import preprocess
from cytocore.flow.presets import PRESETS
from cytocore.flow.recipes import Recipe, Transform
from cytocore.flow.scales import Logicle
from cytocore.measurements import Channel, EventCohort, FeatureTable, MemoryTube
from cytocore.panels.dream6 import LABELS


def dream6_tube(tube):
    labels = ["FSC", "SSC", *LABELS[tube].split()]
    return [Channel(tube, label.rsplit("-", 1)[0], label, label in ("FSC", "SSC")) for label in labels]


def aml_table(path, subjects=slice(None)):
    frame = pd.read_csv(path, index_col="subject").loc[subjects]
    features = frame.select_dtypes("number")
    return FeatureTable(list(features), features.to_numpy()), (frame.label.str.lower() == "aml").to_numpy(int)


def aml_patient_5(folder):
    tubes = {f"T{number}": read_events(folder / f"aml-raw/fcs/{32 + number:04}.FCS") for number in range(1, 8)}
    sample = {name: MemoryTube(preprocess(file, PRESETS["dream6"], range(7))) for name, file in tubes.items()}
    return EventCohort({name: dream6_tube(name) for name in tubes}, [sample])


@cache
def aml_tube4(folder):
    sheet = pd.read_csv(folder / "aml-tube4/fcs_info.csv")
    recipe = Recipe((Transform(Logicle(top=10_000), "all_but_forward_scatter"),))
    tubes = [preprocess(read_events(folder / "aml-tube4" / name), recipe, range(7)) for name in sheet.fcsName]
    cohort = EventCohort({"T4": dream6_tube("T4")}, [{"T4": MemoryTube(tube)} for tube in tubes])
    return cohort, (sheet.Label == "aml").to_numpy(int)


@cache
def crohn_people(folder, replicates):
    """Each person's first `replicates` pooled (all, if None), on the arcsinh scale, and the sheet."""
    sheet = pd.read_csv(folder / "crohn/Metadata_DC.csv", index_col="Individual")
    files = {person: sorted((folder / "crohn/events").glob(f"{person}_*"))[:replicates] for person in sheet.index}
    pooled = [pd.concat(map(pd.read_csv, paths)).loc[:, "FSC-A":"FL4-H"] for paths in files.values()]
    return one_tube([np.arcsinh(frame / 150) for frame in pooled]), sheet


def crohn(folder, replicates=2):
    cohort, sheet = crohn_people(folder, replicates)
    return cohort, (sheet["Health status"] == "CD").to_numpy(int)


@cache
def hiv(folder):
    labels = pd.read_csv(folder / "hiv/HIVMetaData.csv", index_col="Name").HIV
    paths = sorted((folder / "hiv/events").iterdir())
    cohort = one_tube([pd.read_csv(path).drop(columns="Time") for path in paths])
    return cohort, np.array([labels[int(path.stem)] == "+" for path in paths], dtype=int)


def one_tube(frames):
    markers = {name: name[:3] if name[:3] in ("FSC", "SSC") else name for name in frames[0]}
    channels = [Channel("T1", marker, name, marker != name) for name, marker in markers.items()]
    samples = [{"T1": MemoryTube(np.ascontiguousarray(frame.T, dtype=np.float32))} for frame in frames]
    return EventCohort({"T1": channels}, samples)
