"""A simulated study on the DREAM6 panel. It is plausible enough for demos, tests and benchmarks, and proves nothing."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.flow.acquisition import Acquisition, Metadata
from cytocore.flow.cell_types import ABERRANT_MARKERS, BLASTS, HEALTHY, PLANTED, POSITIVE, CellType
from cytocore.flow.detectors import Amplifier, Detector
from cytocore.flow.fcs_writer import write_deidentified
from cytocore.flow.preprocessing import preprocess
from cytocore.flow.presets import PRESETS
from cytocore.measurements import Channel, EventCohort, MemoryTube
from cytocore.panels.dream6 import CONTROL_STAINS, DETECTORS, LABELS
from cytocore.progress import Progress, counted, unreported
from cytocore.threads import thread_map

Instrument: TypeAlias = Literal[1, 2]

STUDY_PREVALENCE = 43 / 359
MAX_PATIENTS, MAX_EVENTS = 100_000, 10_000_000
MAX_FOLLOW_UPS = 12
DAYS_BETWEEN_VISITS = 28
SITES = ("north", "south", "west")

_SHEET_COLUMNS = ["file", "patient", "tube", "label", "site", "subtype"]
_OUTCOME_COLUMNS = ["patient", "age", "months", "status"]
_VISIT_COLUMNS = ["sample", "visit", "simulated blasts in per cent"]
_SIMULATED_FILE = re.compile(r"SIM\d{4,}(_D\d+)?_T[1-8]\.(fcs|csv)")
_CONTROL_TUBE = "T8"
_STAINS = {
    tube: CONTROL_STAINS if tube == _CONTROL_TUBE else ["FSC", "SSC", *labels.split()]
    for tube, labels in LABELS.items()
}
_TUBE_MARKERS = {tube: [stain.rsplit("-", 1)[0] for stain in stains] for tube, stains in _STAINS.items()}
_TUBE_MARKERS[_CONTROL_TUBE][:2] = "FSC", "SSC"
_MARKERS = sorted({marker for markers in _TUBE_MARKERS.values() for marker in markers})
_SPREADS = np.array([{"FSC": 70, "SSC": 30, "CD45": 30}.get(marker, 55) for marker in _MARKERS])
_SIZE_CORRELATION = 0.4  # a larger cell scatters and binds more in every channel
_REGENERATING = ("progenitors", "B precursors", "immature granulocytes")  # four times as common after chemotherapy
_CHANNELS_PER_DECADE = 256
_SECOND_GAINS = np.array([0.85, 1.5, 2.5, 1.8, 0.7, 2.0, 1.4])  # by detector, against the first instrument's


@dataclass(frozen=True, eq=False)
class Patient:
    number: int  # from 1
    seed: int
    label: str
    subtype: str
    site: str
    shares: FloatArray  # by cell type
    levels: FloatArray  # cell types × markers
    spreads: FloatArray
    staining: FloatArray  # by marker: the part of `levels` that is due to the day's reagents and settings
    visit: int = 0  # 0 is the diagnosis

    @property
    def name(self) -> str:
        return f"SIM{self.number:04}"

    @property
    def sample_name(self) -> str:
        return f"{self.name}_D{self.visit * DAYS_BETWEEN_VISITS}" if self.visit else self.name

    @property
    def blast_share(self) -> float:
        return float(self.shares[-1]) if self.label == "aml" else 0.0

    def follow_up(self, visit: int, blast_share: float, *, regenerating: bool = False, drift: float = 0) -> "Patient":
        """A leukaemia patient's marrow at a later visit.

        A `drift` of 1 is a clone that has moved by about an SD in each marker and gained a lymphoid one.
        """
        random = np.random.default_rng([self.seed, self.number, 0, visit])
        healthy = np.array([kind.share for kind in HEALTHY.values()]) * random.lognormal(0, 0.45, len(HEALTHY))
        if regenerating:
            healthy[np.isin(list(HEALTHY), _REGENERATING)] *= 4
        shares = np.append(healthy / healthy.sum() * (1 - blast_share), blast_share)
        staining = _SPREADS * random.normal(0, 0.35, len(_MARKERS))
        levels = self.levels - self.staining + staining
        levels[-1] += drift * self._change_of_clone()
        return replace(self, visit=visit, shares=shares, levels=levels, staining=staining)

    def course(self, visits: int) -> list["Patient"]:
        """Follow-ups of a remission, a persisting disease, a relapse, or a relapse of a clone that drifts."""
        random = np.random.default_rng([self.seed, self.number, 0, 0, 1])
        outcome = ("drifting relapse", "relapse", "remission", "persisting")[self.number % 4]
        first = random.uniform(0.005, 0.03)
        follow_ups = []
        for visit in range(1, visits + 1):
            share = first * (0.7 if outcome == "persisting" else 0.003) ** (visit - 1)
            if outcome.endswith("relapse"):
                share += 0.15 * 0.001 ** (visits - visit) if visit > 1 else 0
            drift = visit / visits if outcome == "drifting relapse" else 0
            follow_ups.append(self.follow_up(visit, share, regenerating=visit <= 2, drift=drift))
        return follow_ups

    def _change_of_clone(self) -> FloatArray:
        random = np.random.default_rng([self.seed, self.number, 0, 0, 2])
        change = _SPREADS * random.standard_normal(len(_MARKERS))
        gained = min(map(_MARKERS.index, ABERRANT_MARKERS), key=lambda marker: self.levels[-1, marker])
        change[gained] = POSITIVE - self.levels[-1, gained]
        return change

    def acquire(self, tube: str, events: int, instrument: Instrument = 1) -> Acquisition:
        """One tube as the instrument stores it."""
        stream = [self.seed, self.number, list(LABELS).index(tube) + 1]
        random = np.random.default_rng([*stream, self.visit] if self.visit else stream)
        markers = [_MARKERS.index(marker) for marker in _TUBE_MARKERS[tube]]
        levels = self.levels[:, markers] + random.normal(0, 2, len(markers))
        noise = random.standard_normal((len(markers) + 1, events), dtype=np.float32)
        values = noise[1:]
        values += _SIZE_CORRELATION * noise[0]
        ends = np.cumsum(random.multinomial(events, self.shares))
        for cells, level, spread in zip(np.split(values, ends[:-1], 1), levels, self.spreads[:, markers], strict=True):
            cells *= spread.astype(np.float32)[:, None]
            cells += level.astype(np.float32)[:, None]
        if instrument == 2:
            values[0] *= _SECOND_GAINS[0]  # forward scatter is linear, and the rest logarithmic
            values[1:] += _CHANNELS_PER_DECADE * np.log10(_SECOND_GAINS[1:, None])
        stored = np.ascontiguousarray(values.clip(0, 1023).astype(np.uint16).T)
        return Acquisition(_metadata(tube, events, instrument), stored.take(random.permutation(events), axis=0))


def simulate_patients(count: int, seed: int = 0, *, planted: bool = False) -> list[Patient]:
    """With `planted`, half the patients differ from the healthy half in nothing but a population of 1%."""
    if not 2 <= count <= MAX_PATIENTS:
        raise InputError(f"Simulate between 2 and {MAX_PATIENTS:,} patients.", field="patients")
    if seed < 0:
        raise InputError("The seed cannot be negative.", field="seed")
    random = np.random.default_rng([seed, 0])
    # A small cohort gets more cases than the study's share, so that it can still be cross-validated.
    cases = count // 2 if planted else min(count // 2, max(12, round(STUDY_PREVALENCE * count)))
    site_shifts = random.normal(0, 6, (len(SITES), len(_MARKERS)))
    patients = []
    for number, rank in enumerate(random.permutation(count).tolist(), 1):
        cell_types = dict(HEALTHY)
        label, subtype = "normal", ""
        if rank < cases and planted:
            label, cell_types["planted"] = "planted", PLANTED
        elif rank < cases:
            label, subtype = "aml", list(BLASTS)[(0, 1, 2, 0, 1, 0)[rank % 6]]
            cell_types["blasts"] = _clone(BLASTS[subtype], random, is_hard=rank % 12 == 11)
        elif not planted and (rank - cases) % 25 == 24:  # a regenerating marrow, which is easily taken for leukaemia
            for name in _REGENERATING:
                cell_types[name] = replace(HEALTHY[name], share=4 * HEALTHY[name].share)
        site = int(random.integers(len(SITES)))
        shares, levels, spreads, staining = _vary(cell_types, random)
        levels += site_shifts[site]
        patients.append(Patient(number, seed, label, subtype, SITES[site], shares, levels, spreads, staining))
    return patients


def simulate_cohort(
    patients: int = 60, events: int = 2_000, seed: int = 0, *, planted: bool = False
) -> tuple[EventCohort, IntArray]:
    """The seven stained tubes after the dream6 recipe, and 1 for each case, 0 for each control.

    Parameters
    ----------
    patients, events : int
        How many to simulate, and how many events in each tube.
    seed : int
    planted : bool
        Half the patients then differ from the healthy half in nothing but a population of 1%.

    Returns
    -------
    cohort : EventCohort
    is_case : array
        1 for each patient who has the disease, and 0 for a control.

    Examples
    --------
    >>> cohort, is_case = simulate_cohort(patients=10, events=100)
    >>> len(cohort), len(cohort.panel)
    (10, 7)
    """
    _check_events(events)
    people = simulate_patients(patients, seed, planted=planted)
    panel = {
        tube: [
            Channel(tube, marker, stain, is_scatter=marker in ("FSC", "SSC"))
            for marker, stain in zip(_TUBE_MARKERS[tube], stains, strict=True)
        ]
        for tube, stains in _STAINS.items()
        if tube != _CONTROL_TUBE
    }

    def sample(patient: Patient) -> dict[str, MemoryTube]:
        return {tube: MemoryTube(preprocess(patient.acquire(tube, events), PRESETS["dream6"])) for tube in panel}

    cases = np.array([patient.label != "normal" for patient in people], dtype=np.int64)
    return EventCohort(panel, list(thread_map(sample, people))), cases


def write_study(
    folder: Path,
    patients: int = 60,
    events: int = 2_000,
    seed: int = 0,
    *,
    planted: bool = False,
    file_format: Literal["fcs", "csv"] = "fcs",
    follow_ups: int = 0,
    instrument: Instrument = 1,
    progress: Progress = unreported,
) -> list[Patient]:
    """Eight files for each sample, and sheet.csv. As in the challenge, CSV files hold the values after dream6."""
    _check_events(events)
    if not 0 <= follow_ups <= MAX_FOLLOW_UPS:
        raise InputError(f"Simulate between 0 and {MAX_FOLLOW_UPS} follow-ups.", field="follow_ups")
    if follow_ups and planted:
        raise InputError("Only leukaemia patients have follow-ups, and a planted study has none.", field="follow_ups")
    people = simulate_patients(patients, seed, planted=planted)
    later = [visit for patient in people if patient.label == "aml" for visit in patient.course(follow_ups)]
    folder.mkdir(parents=True, exist_ok=True)
    _clear(folder)
    write_file = _write_csv if file_format == "csv" else _write_fcs

    def write(patient: Patient) -> list[list[str]]:
        rows = []
        for tube in LABELS:
            path = folder / f"{patient.sample_name}_{tube}.{file_format}"
            write_file(patient.acquire(tube, events, instrument), path)
            row = [path.name, patient.name, tube, patient.label, patient.site, patient.subtype]
            if follow_ups:
                day = patient.visit * DAYS_BETWEEN_VISITS
                row += [patient.sample_name, f"day {day}", f"{100 * patient.blast_share:.4f}"]
            rows.append(row)
        return rows

    samples = people + later
    rows = [row for written in counted(thread_map(write, samples), len(samples), progress) for row in written]
    columns = _SHEET_COLUMNS + _VISIT_COLUMNS if follow_ups else _SHEET_COLUMNS
    with (folder / "sheet.csv").open("w", newline="") as sheet:
        csv.writer(sheet).writerows([columns, *rows])
    return people


def write_outcomes(folder: Path, people: list[Patient], seed: int = 0) -> None:
    """outcomes.csv, after `write_study`. A case has five times the hazard of death, and 20 years of age double it."""
    random = np.random.default_rng([seed, len(people)])
    rows = []
    for patient in people:
        age, followed = int(random.integers(25, 80)), random.uniform(24, 72)
        hazard = (1 if patient.label == "normal" else 5) * 2 ** ((age - 50) / 20) / 60
        lived = random.exponential(1 / hazard)
        rows.append([patient.name, age, round(min(lived, followed), 1), "dead" if lived < followed else "alive"])
    with (folder / "outcomes.csv").open("w", newline="") as sheet:
        csv.writer(sheet).writerows([_OUTCOME_COLUMNS, *rows])


def _clear(folder: Path) -> None:
    """Remove an earlier simulation, whose files would mix with the new ones, and never anything else."""
    present = list(folder.iterdir())
    earlier = [path for path in present if _SIMULATED_FILE.fullmatch(path.name)]
    headings = (_SHEET_COLUMNS, _SHEET_COLUMNS + _VISIT_COLUMNS, _OUTCOME_COLUMNS)
    starts = tuple(f"{','.join(columns)}\r\nSIM".encode() for columns in headings)
    for sheet in (path for path in present if path.name in ("sheet.csv", "outcomes.csv")):
        if not sheet.read_bytes().startswith(starts):
            raise InputError(
                f"{folder} holds a {sheet.name} that is not simulated. Choose another folder.", field="folder"
            )
        earlier.append(sheet)
    for path in earlier:
        path.unlink()


def _check_events(events: int) -> None:
    if not 20 <= events <= MAX_EVENTS:
        raise InputError(f"Simulate between 20 and {MAX_EVENTS:,} events a tube.", field="events")


def _clone(blasts: CellType, random: np.random.Generator, *, is_hard: bool) -> CellType:
    """One patient's leukaemia. A hard case has hardly more blasts than a healthy marrow has progenitors."""
    markers = {marker: level + random.normal(0, 50) for marker, level in blasts.markers.items()}
    if random.random() < 0.4:
        markers[str(random.choice(ABERRANT_MARKERS))] = POSITIVE - 60
    share = random.uniform(0.02, 0.05) if is_hard else 0.15 + 0.75 * random.beta(1.5, 2)
    return replace(blasts, share=share, markers=markers)


def _vary(cell_types: Mapping[str, CellType], random: np.random.Generator) -> tuple[FloatArray, ...]:
    """A patient's own shares, levels, spreads and staining. What is added to the healthy cells keeps its share."""
    kinds = list(cell_types.values())
    shares = np.array([kind.share for kind in kinds])
    healthy = shares[: len(HEALTHY)] * random.lognormal(0, 0.45, len(HEALTHY))
    shares[: len(HEALTHY)] = healthy / healthy.sum() * (1 - shares[len(HEALTHY) :].sum())
    levels = np.array([[kind.level(marker) for marker in _MARKERS] for kind in kinds], dtype=np.float64)
    staining = random.normal(0, 0.35, len(_MARKERS))  # the day's reagents and settings, for all cells alike
    levels += _SPREADS * (staining + random.normal(0, 0.2, levels.shape))
    spreads = np.outer([kind.spread for kind in kinds], _SPREADS) * random.lognormal(0, 0.08, levels.shape)
    return shares, levels, spreads, _SPREADS * staining


def _metadata(tube: str, events: int, instrument: Instrument) -> Metadata:
    detectors = tuple(
        Detector(name, stain, Amplifier(1024, decades=4 if "Log" in name else 0))
        for name, stain in zip(DETECTORS, _STAINS[tube], strict=True)
    )
    stains = {f"$P{number}S": detector.stain for number, detector in enumerate(detectors, 1)}
    name = "Simulated by Cytoplatform" if instrument == 1 else "Simulated by Cytoplatform, second instrument"
    return Metadata("fcs", detectors, events, keywords={"$CYT": name, **stains})


def _write_fcs(acquisition: Acquisition, path: Path) -> None:
    with path.open("wb") as file:
        write_deidentified(acquisition, file)


def _write_csv(acquisition: Acquisition, path: Path) -> None:
    import pyarrow as pa
    from pyarrow.csv import write_csv

    names = [detector.stain or detector.name for detector in acquisition.metadata.detectors]
    write_csv(pa.table(list(preprocess(acquisition, PRESETS["dream6"])), names=names), path)
