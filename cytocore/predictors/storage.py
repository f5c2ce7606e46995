"""A trained model as one JSON document, which docs/model-format.md describes. Reading one runs none of its content."""

import codecs
import math
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Annotated, get_args

import msgspec
import numpy as np

from cytocore.arrays import IntArray
from cytocore.errors import InputError
from cytocore.json_values import Json
from cytocore.measurements import Channel, EventCohort, FeatureTable, Measurements, MemoryTube
from cytocore.predictors.base import Predictor
from cytocore.predictors.model import require
from cytocore.predictors.needs import Needs
from cytocore.predictors.novelty import TrainingRange
from cytocore.predictors.recalibration import Recalibration
from cytocore.predictors.registry import STEPS, get_method, make_predictor
from cytocore.predictors.settings import Value
from cytocore.predictors.steps import Step

FORMAT = "cytoplatform-model"
VERSION = 2
MAX_BYTES = 128 * 2**20
MAX_CHANNELS = 4096


@dataclass(frozen=True)
class StoredModel:
    """What a model file holds.

    Parameters
    ----------
    predictor : Predictor
        Fitted. One that was read from a file calls classes by their places in `classes`.
    classes : list of str
    context : dict, optional
        JSON that travels with the model, such as its panel and recipe.

    Examples
    --------
    >>> from cytocore import MeanLDA
    >>> model = MeanLDA().fit([[0.1], [0.2], [0.8], [0.9]], ["a", "a", "b", "b"])
    >>> StoredModel(model, model.classes_.tolist()).classes
    ['a', 'b']
    """

    predictor: Predictor  # fitted
    classes: list[str]  # the name of class 0, class 1, …
    context: dict[str, Json] = field(default_factory=dict)


class _Header(msgspec.Struct):
    format: str
    version: int


class _Step(msgspec.Struct):
    kind: str
    learned: msgspec.Raw  # its type depends on the kind


class _Document(_Header):
    method: str
    seed: Annotated[int, msgspec.Meta(ge=0)]
    params: dict[str, Value]
    classes: list[str]
    context: dict  # of `Json`, which msgspec cannot name, as it refers to itself
    needs: Needs
    training_range: TrainingRange
    model: msgspec.Raw  # its type depends on the method
    steps: list[_Step] = []
    threshold: float | None = None
    recalibration: Recalibration | None = None


class _Array(msgspec.Struct):
    shape: Annotated[list[Annotated[int, msgspec.Meta(ge=0, le=MAX_BYTES)]], msgspec.Meta(max_length=4)]
    values: list[float]


def write_model(stored: StoredModel) -> bytes:
    """The model file: JSON that holds numbers and names, never code.

    Parameters
    ----------
    stored : StoredModel

    Returns
    -------
    bytes

    Examples
    --------
    >>> from cytocore import MeanLDA, StoredModel, read_model, write_model
    >>> model = MeanLDA().fit([[0.1], [0.2], [0.8], [0.9]], [0, 0, 1, 1])
    >>> content = write_model(StoredModel(model, ["normal", "AML"]))
    >>> b'"format":"cytoplatform-model"' in content
    True
    """
    predictor = stored.predictor
    if len(stored.classes) != predictor.n_classes_:
        raise InputError(f"The model has {predictor.n_classes_} classes, and {len(stored.classes)} names were given.")
    encode = msgspec.json.Encoder(enc_hook=_encode_array).encode
    document = _Document(
        FORMAT,
        VERSION,
        predictor.name,
        int(predictor.seed),
        predictor.params,
        list(stored.classes),
        stored.context,
        predictor.needs_,
        predictor.training_range_,
        msgspec.Raw(encode(predictor.model_)),
        [_Step(step.kind, msgspec.Raw(encode(step))) for step in predictor.steps_],
        predictor.threshold_,
        predictor.recalibration_,
    )
    content = encode(document)
    if len(content) > MAX_BYTES:
        raise InputError(f"The model would take more than {MAX_BYTES >> 20} MB to store. Train it on fewer features.")
    return content


def read_model(content: bytes) -> StoredModel:
    """A model that any release wrote or exported. A damaged file raises `InputError`.

    Parameters
    ----------
    content : bytes

    Returns
    -------
    StoredModel
        With the fitted `predictor`, and the names of its `classes`.

    Examples
    --------
    >>> from cytocore import MeanLDA, StoredModel, read_model, write_model
    >>> model = MeanLDA().fit([[0.1], [0.2], [0.8], [0.9]], [0, 0, 1, 1])
    >>> content = write_model(StoredModel(model, ["normal", "AML"]))
    >>> read_model(content).predictor.predict([[0.85]]).tolist()
    [1]
    """
    if len(content) > MAX_BYTES:
        raise InputError(f"A model file may have at most {MAX_BYTES >> 20} MB.")
    content = content.removeprefix(codecs.BOM_UTF8)
    _check_header(content)
    try:
        document = msgspec.json.decode(content, type=_Document, dec_hook=_decode_array)
        params = get_method(document.method).resolve(document.params)
        predictor = make_predictor(document.method, seed=document.seed, **params)
        predictor.model_ = msgspec.json.decode(document.model, type=predictor.model_type, dec_hook=_decode_array)
        predictor.needs_, predictor.training_range_ = document.needs, document.training_range
        predictor.steps_ = [_read_step(step) for step in document.steps]
        predictor.threshold_ = predictor.model_.own_threshold() if document.threshold is None else document.threshold
        predictor.recalibration_ = document.recalibration
        predictor.classes_ = np.arange(len(document.classes))
        require(len(set(document.classes)) == len(document.classes) > 1, "it needs two or more distinct classes")
        _try_out(predictor)
    except (msgspec.DecodeError, ArithmeticError, LookupError, RecursionError, ValueError) as error:
        raise InputError(f"This model file cannot be used ({str(error).rstrip('.')}). Export it again.") from error
    return StoredModel(predictor, document.classes, document.context)


def _read_step(stored: _Step) -> Step:
    require(stored.kind in STEPS, f'it has an unknown step, "{stored.kind}"')
    return msgspec.json.decode(stored.learned, type=resolve_name(STEPS[stored.kind]), dec_hook=_decode_array)


def _check_header(content: bytes) -> None:
    try:
        header = msgspec.json.decode(content, type=_Header)
        require(header.format == FORMAT, f'its format is not "{FORMAT}"')
    except (msgspec.DecodeError, RecursionError, ValueError) as error:
        raise InputError(f"This is not a Cytoplatform model file ({error}). Export the model again.") from error
    if not 1 <= header.version <= VERSION:
        raise InputError(
            f"This model file has format version {header.version}, and this installation reads up to {VERSION}. "
            "Upgrade Cytoplatform."
        )


def _try_out(predictor: Predictor) -> None:
    """Score a made-up sample, so that parts which do not fit each other are refused now and not at a patient."""
    needs = predictor.needs_
    require(not (needs.columns if needs.events else needs.channels), "it needs both events and a table")
    require(needs.events or not predictor.method.needs_events, "its method needs events")
    require(len(set(needs.names)) == len(needs.names), "it names a measurement twice")
    require(len(needs.channels) <= MAX_CHANNELS, f"it needs more than {MAX_CHANNELS} channels")
    by_class = () if predictor.n_classes_ == 2 else (predictor.n_classes_,)
    with np.errstate(all="ignore"):
        sample = predictor.prepare(_made_up_sample(needs))
        scores = predictor.predictions(sample).scores
        require(scores.shape == (1, *by_class), "its scores do not fit its classes")
        require(np.isfinite(scores).all(), "its scores are not finite")
        require(np.isfinite(predictor.weights().values).all(), "its weights are not finite")
        predictor.contributions(sample)
        predictor.departures(sample)


def _made_up_sample(needs: Needs) -> Measurements:
    if not needs.events:
        return FeatureTable(needs.columns, np.full((1, len(needs.columns)), 0.5))
    panel: dict[str, list[Channel]] = {}
    for channel in needs.channels:
        panel.setdefault(channel.tube, []).append(channel)
    values = np.linspace(0.2, 0.8, 8, dtype=np.float32)
    return EventCohort(panel, [{tube: MemoryTube(np.tile(values, (len(each), 1))) for tube, each in panel.items()}])


def _encode_array(array: np.ndarray | np.generic) -> _Array | Json:
    if not isinstance(array, np.ndarray):
        return array.item()
    if not np.isfinite(array).all():
        raise InputError("The model holds numbers that are not finite. Look for extreme values in the training data.")
    return _Array(list(array.shape), array.ravel().tolist())


def _decode_array(kind: type, content: Json) -> np.ndarray:
    stored = msgspec.convert(content, _Array)
    require(len(stored.values) == math.prod(stored.shape), "an array's values do not fill its shape")
    # An empty array could otherwise claim a huge axis, and scores would be allocated to match.
    require(stored.values or max(stored.shape) <= 10_000, "an empty array is too wide")
    array = np.array(stored.values, dtype=float).reshape(stored.shape)
    if get_args(kind) != get_args(IntArray):
        return array
    require((array % 1 == 0).all() and (np.abs(array) <= 2**53).all(), "an array of counts holds other numbers")
    return array.astype(np.int64)
