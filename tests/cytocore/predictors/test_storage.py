"""A model file is untrusted input."""

import json
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from cytocore.errors import InputError
from cytocore.measurements import EventCohort, FeatureTable, MemoryTube
from cytocore.predictors import storage
from cytocore.predictors.registry import METHODS, make_predictor
from cytocore.predictors.storage import StoredModel, read_model, write_model
from tests.cytocore.predictors.cohorts import channels, make_cohort


def small_cohort():
    return make_cohort({"T": ["SSC", "CD34"]}, lambda random, _, label: random.normal(label, 1, (2, 60)), samples=10)


def document_of(method):
    predictor = make_predictor(method).fit(*small_cohort())
    return json.loads(write_model(StoredModel(predictor, ["normal", "AML"], {"recipe": {"steps": [1.5, "ä"]}})))


def places(node):
    """Every (container, key) of a document, but only the first of a list's items."""
    keys = list(node) if isinstance(node, dict) else [0] if isinstance(node, list) and node else []
    for key in keys:
        yield node, key
        yield from places(node[key])


@pytest.mark.parametrize("method", ["mean_lasso", "edf_lasso", "vilar", "gmlvq", "populations", "auto"])
def test_files_of_version_1_keep_their_scores(method):
    """These files stand for what users have stored, so they are never written anew."""
    stored = read_model((Path(__file__).parent / f"version_1/{method}.json").read_bytes())
    sample = {"T": MemoryTube(np.float32(stored.context["simulated_events"]))}
    scores = stored.predictor.decision_function(EventCohort({"T": channels("T", ["SSC", "CD34"])}, [sample]))
    assert scores == pytest.approx([stored.context["score"]], rel=1e-9)


def test_the_documented_example_scores_as_documented():
    page = (Path(__file__).parents[3] / "docs/model-format.md").read_text(encoding="utf-8")
    predictor = read_model(page.split("```json")[1].split("```")[0].encode()).predictor
    assert predictor.decision_function(FeatureTable(["T6:CD34-PC5"], np.array([[0.3]]))) == pytest.approx([1])


def test_classes_and_context_travel_with_the_model():
    stored = read_model(json.dumps(document_of("mean_lasso"), indent=2).encode("utf-8-sig"))
    assert (stored.classes, stored.context) == (["normal", "AML"], {"recipe": {"steps": [1.5, "ä"]}})


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b"\xff\xfe", pickle.dumps({}), b'{"a":' * 10**5])
def test_other_files_are_refused(content):
    with pytest.raises(InputError, match="not a Cytoplatform model file"):
        read_model(content)


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="at most 1 MB"):
        read_model(b" " * (2**20 + 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.update(version=3), "format version 3"),
        (lambda file: file.update(method="os:system"), "no method"),
        (lambda file: file.update(params={"seed": 1}), "no parameter seed"),
        (lambda file: file.update(classes=["a", "b", "c"]), "do not fit its classes"),
        (lambda file: file["needs"].update(channels=[]), "needs tube|needs the feature"),
        (lambda file: file["model"]["mean"].update(shape=[1], values=[0]), "one mean and one SD"),
        (lambda file: file["model"]["mean"].update(shape=[10**8, 10**8]), "do not fill"),
        (lambda file: file["model"]["sd"].update(values=[1e-320, 1e-320]), "not finite"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(change, message):
    document = document_of("mean_lasso")
    change(document)
    with pytest.raises(InputError, match=message):
        read_model(json.dumps(document).encode())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("method", METHODS)
def test_any_damage_gives_a_refusal_or_a_model_that_scores(method):
    document, cohort = document_of(method), small_cohort()[0].take([0, 1])
    for container, key in list(places(document)):
        original = container[key]
        resized = [original[1:], original * 2] if isinstance(original, list) else [-1, 1e308]
        for container[key] in [None, *resized]:
            with suppress(InputError):
                predictor = read_model(json.dumps(document).encode()).predictor
                assert np.isfinite(predictor.decision_function(cohort)).sum() == 2
                assert not predictor.path() or predictor.path().best_subsets()
        container[key] = original
