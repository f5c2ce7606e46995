import numpy as np

from cytocore.flow.fcs import read_fcs
from cytocore.flow.fcs_writer import write_fcs

WIDE = {"$CYT": "Wide"}


def test_results_tell_of_other_instruments_other_dyes_and_sparse_tubes(bench):
    bench.fcs("old/P1.fcs", ["CD3-FITC", "CD4-PE"])
    bench.load("old")
    assert bench.run("extract_features").result["warnings"] == []
    definition = bench.source().definition()

    bench.fcs("new/P2.fcs", ["CD3-BV421", "CD4-PE"], events=20, keywords=WIDE)
    bench.load("new", cohort="new")
    assert "T1:CD3-BV421" in bench.means("new")["P2"]
    as_model = bench.source("new").read_as(definition)
    instrument, dye, sparse = as_model.doubts(as_model.members)
    assert "(range 1,024) and is given files of another (Wide, range 1,024)" in instrument
    assert "at CD3-FITC." in dye
    assert sparse.startswith("1 sample has")
    assert as_model.doubts(as_model.members, ["T1:CD4-PE"]) == [instrument, sparse]

    bench.load("new")
    assert "several instruments" in bench.warnings
    assert "several instruments" in bench.run("extract_features").result["warnings"][0]


def test_dropped_events_are_flagged_and_an_unused_channel_may_be_empty(bench):
    path = bench.fcs("P1.fcs", ["CD3", "CD4", ""])
    file = read_fcs(path)
    values = file.values.copy()
    values[:, 3], values[10:, 2] = np.nan, np.inf
    with path.open("wb") as written:
        write_fcs(written, values, file.metadata.keywords)
    notes = bench.load()["P1.fcs"][-1]
    assert "97% of the events lack a finite value, most in CD4" in notes
    assert "Only 10 events" in notes
