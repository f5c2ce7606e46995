import numpy as np
import pytest

from cytocore import read_fcs
from cytocore.flow.files import read_events
from cytocore.flow.preprocessing import preprocess
from cytocore.flow.presets import PRESETS
from cytocore.flow.quality import backbone_distances, check_backbone, check_tube, sketch

NAMES = ["FSC-A", "FL1-A", "Time"]


def steady(events=6000):
    random = np.random.default_rng(0)
    return np.column_stack([random.normal(500, 80, (events, 2)), np.cumsum(random.exponential(1, events))])


def saturated(values):
    values[::8, 1] = 1023


def clogged(values):
    values[3000:, 2] += 3000


def burst(values):
    values[:, 2] = np.cumsum(np.where(np.arange(len(values)) < 1200, 0.1, 1))


def drifting(values):
    values[-1000:, 1] -= 120


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        (saturated, "saturation", "FL1-A (1"),
        (clogged, "unstable_flow", "fell below"),
        (burst, "unstable_flow", "bursts"),
        (drifting, "unstable_flow", "FL1-A shifts"),
    ],
)
def test_each_fault_raises_its_own_flag(fcs, fault, code, words):
    values = steady()
    fault(values)
    [flag] = check_tube(read_fcs(fcs(values, NAMES)))
    assert flag.code == code
    assert words in flag.message


@pytest.mark.parametrize(("events", "codes"), [(50, ["few_events"]), (200, []), (700, []), (50_000, [])])
def test_a_steady_tube_is_flagged_only_when_small(fcs, events, codes):
    values = steady(events)
    for clock in (values[:, 2], values[:, 2] // 900, values[:, 2] % 1024):  # fine, coarse, overflowing
        file = read_fcs(fcs(np.column_stack([values[:, :2], clock]), NAMES))
        assert [flag.code for flag in check_tube(file)] == codes


def test_only_the_swapped_tube_disagrees_with_the_others():
    random = np.random.default_rng(0)
    shifts = {"T1": 0, "T2": 0, "T3": 1}
    sketches = {
        tube: dict(zip(["CD45", tube], sketch(random.normal([[shift], [5 * n]], 1, (2, 3000))), strict=True))
        for n, (tube, shift) in enumerate(shifts.items())
    }
    assert list(check_backbone(sketches)) == ["T3"]
    assert backbone_distances(sketches)["T3"] == (pytest.approx(0.383, abs=0.04), "CD45")  # 2Φ(½) − 1
    assert check_backbone({"T3": sketches["T3"]}) == {}


@pytest.mark.parametrize(("sample", "flagged"), [("fs1", set()), ("fs2", {5})])
def test_tube_5_of_fs2_is_flagged_and_no_other(reference_data, sample, flagged):
    files = dict(enumerate(map(read_events, sorted((reference_data / "unlabelled-panels" / sample).iterdir())), 1))
    sketches = {
        tube: dict(zip(["FSC", "SSC", "CD45"], sketch(preprocess(file, PRESETS["none"], [0, 1, 4])), strict=True))
        for tube, file in files.items()
    }
    assert set(check_backbone(sketches)) == flagged
    assert {tube for tube, file in files.items() if check_tube(file)} <= flagged


@pytest.mark.parametrize(("samples", "codes"), [(1, []), (3, ["concatenated"])])
def test_a_file_of_several_samples_is_flagged(fcs, samples, codes):
    values = np.column_stack([np.random.default_rng(0).normal(500, 50, 600), np.arange(600) * samples // 600])
    assert [flag.code for flag in check_tube(read_fcs(fcs(values, ["CD3", "SampleID"])))] == codes
