"""What a validation finds. Fields are the keys of the jobs' JSON. This module imports no numerical library."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, TypeAlias

import msgspec
from msgspec import Meta, Struct

from cytocore.json_values import Json

if TYPE_CHECKING:
    from pandas import DataFrame

Interval: TypeAlias = tuple[float, float]  # of 95% confidence
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Count: TypeAlias = Annotated[int, Meta(ge=1, le=10**9)]


CHANCE_LEVEL = 0.025  # of a one-sided p-value, as at the lower end of a 95% interval


class Record(Struct, kw_only=True):
    """Read `record.methods`, or `record["methods"]` for plain lists and dicts, as the API gives them."""

    def keys(self) -> tuple[str, ...]:
        return self.__struct_fields__

    def __contains__(self, key: str) -> bool:
        return key in self.keys()

    def __getitem__(self, key: str) -> Json:
        if key not in self:
            raise KeyError(key)
        return msgspec.json.decode(msgspec.json.encode(getattr(self, key)))


class Verdict(Struct, kw_only=True):
    """Whether a method does better than chance. No seed can change it."""

    tells: bool
    p_value: Share  # one-sided
    repeats: Count  # of the cross-validation behind it


class Ranked(Struct, kw_only=True):
    """Has the AUC and the errors of classes, or the C index of a time to an event."""

    auc_roc: Share | None = None
    auc_roc_ci: tuple[Share, Share] | None = None
    errors: Annotated[float, Meta(ge=0)] | None = None
    c_index: Share | None = None
    c_index_ci: tuple[Share, Share] | None = None
    verdict: Verdict | None = None  # None if release 0.1.0 stored it

    @property
    def ranking(self) -> float:
        return self.auc_roc or self.c_index or 0.0

    @property
    def interval(self) -> Interval:
        return self.auc_roc_ci or self.c_index_ci or (0.0, 1.0)

    @property
    def tells(self) -> bool:
        return self.verdict.tells if self.verdict else self.interval[0] > 0.5


class Summary(Ranked, kw_only=True):
    """A validation on a model's card. Cards come in anyone's file, so each figure has its limits."""

    folds: Count
    repeats: Count
    auc_pr: Share | None = None
    balanced_accuracy: Share | None = None
    sensitivity: Share | None = None
    specificity: Share | None = None

    @classmethod
    def of(cls, found: Struct, folds: int, repeats: int) -> "Summary":
        return msgspec.convert(msgspec.structs.asdict(found) | {"folds": folds, "repeats": repeats}, cls)


class Frequency(Struct):
    name: str
    frequency: float  # the share of folds


class Chosen(Struct, kw_only=True):
    """What the folds' models use, the commonest first. Leading ones are among a model's ten largest weights."""

    features: list[Frequency] = []
    leading_features: list[Frequency] = []
    markers: list[Frequency] = []
    leading_markers: list[Frequency] = []
    tubes: list[Frequency] = []


class PermutationTest(Struct, kw_only=True):
    observed: float
    null_areas: list[float]  # the AUC, or the C index, of each shuffle
    p_value: float


class Curves(Struct, kw_only=True):
    sensitivity: list[float]
    false_positive_rate: list[float]
    precision: list[float]


class CalibrationBin(Struct, kw_only=True):
    predicted: float
    observed: float
    samples: float


class ClassMeasures(Struct, kw_only=True):
    """Of one class against the rest."""

    auc_roc: float
    auc_pr: float
    sensitivity: float
    sensitivity_ci: Interval
    specificity: float
    specificity_ci: Interval
    curves: Curves
    calibration: list[CalibrationBin] | None


class RepeatMeasures(Struct, kw_only=True):
    auc_roc: float
    errors: int


class SiteMeasures(Struct, kw_only=True):
    site: str
    samples: int
    errors: float
    auc_roc: float | None  # None where the site lacks a class


class Performance(Struct, kw_only=True, tag_field="target", tag="classes"):
    """How well one method calls classes. Figures are means over the repeats."""

    auc_roc: float
    auc_roc_ci: Interval
    auc_pr: float
    auc_pr_ci: Interval
    errors: float
    error_rate: float
    withheld: float = 0.0  # samples that would get no call; the figures count them all the same
    balanced_accuracy: float
    sensitivity: float | None = None  # of two classes only
    specificity: float | None = None
    confusion: list[list[float]]  # true class × call
    scores_are_probabilities: bool
    threshold: float | None = None  # of two classes: a higher score is called positive; the folds' median
    brier_score: float | None
    dream_score: float | None
    by_class: dict[str, ClassMeasures]
    by_repeat: list[RepeatMeasures]
    by_site: list[SiteMeasures] | None = None
    verdict: Verdict | None = None  # None in results of release 0.1.0
    chosen: Chosen = msgspec.field(default_factory=Chosen)
    permutation_test: PermutationTest | None = None

    @property
    def ranking(self) -> float:
        return self.auc_roc

    @property
    def interval(self) -> Interval:
        return self.auc_roc_ci

    @property
    def tells(self) -> bool:
        return self.verdict.tells if self.verdict else self.auc_roc_ci[0] > 0.5


class Comparison(Struct, kw_only=True, tag_field="target", tag="classes"):
    a: str
    b: str
    auc_a: float
    auc_b: float
    p_value: float


class Call(Struct, kw_only=True):
    """What one method said of a sample while it was held out."""

    score: float  # of the positive class; among many classes, of the true one
    call: str
    threshold: float | None = None  # of two classes: a higher score is called positive
    call_score: float | None = None  # among many classes, the score of the call
    wrong: float  # the share of repeats


class SampleCalls(Struct, kw_only=True):
    label: str
    methods: dict[str, Call]
    missed_by_all: bool


class ClassValidation(Record, kw_only=True, tag_field="target", tag="classes"):
    """How well methods call classes. A fitted model's test on other patients has one fold and one repeat."""

    classes: list[str]
    positive: str | None
    sample_count: int
    patient_count: int
    patients_by_class: dict[str, int]
    folds: int
    repeats: int
    methods: dict[str, Performance]
    comparisons: list[Comparison]
    samples: list[SampleCalls]

    def summary(self, method: str) -> Summary:
        return Summary.of(self.methods[method], self.folds, self.repeats)

    def to_frame(self) -> "DataFrame":
        """A row of measures for each method."""
        measures = ["auc_roc", "auc_roc_ci", "auc_pr", "errors", "sensitivity", "specificity", "balanced_accuracy"]
        return frame(list(self.methods.values()), [*measures, "brier_score", "tells"], list(self.methods))


class Confounding(Struct, kw_only=True):
    """How well an annotation tells the label on its own."""

    annotation: str
    levels: int
    auc_roc: float
    p_value: float
    confounded: bool


class KaplanMeier(Struct, kw_only=True):
    """The share of a group still free of the event, from each time until the next."""

    group: str
    patients: int
    events: int
    median: float | None  # None while more than half are free of it
    times: list[float]
    survival: list[float]
    lower: list[float]
    upper: list[float]
    at_risk: list[int]  # patients followed for at least that long
    censored: list[int]


class HazardRatio(Struct, kw_only=True):
    """A Cox model of one feature."""

    feature: str
    hazard_ratio: float  # per standard deviation
    hazard_ratio_ci: Interval
    coefficient: float  # the log hazard ratio per unit of the feature
    standard_error: float
    p_value: float
    q_value: float
    c_index: float
    logrank_p: float  # of the patients above the feature's median against the others


class AddedValue(Struct, kw_only=True):
    """What a method's held-out risk adds to some annotations, among the patients who have them."""

    annotations: list[str]
    patients: int
    c_index_alone: float
    c_index_with_model: float
    hazard_ratio: float  # per standard deviation of the risk, adjusted for the annotations
    p_value: float


class SiteConcordance(Struct, kw_only=True):
    site: str
    samples: int
    c_index: float | None  # None where no two patients can be compared


class Concordance(Struct, kw_only=True, tag_field="target", tag="survival"):
    """How well one method orders patients by their time to the event."""

    c_index: float
    c_index_ci: Interval
    by_repeat: list[float | None]
    withheld: float = 0.0  # samples that would get no risk; the figures count them all the same
    by_site: list[SiteConcordance] | None = None
    risk_groups: list[KaplanMeier]
    logrank_p: float | None  # None if all patients fall in one group
    added_value: list[AddedValue] = []
    verdict: Verdict
    chosen: Chosen = msgspec.field(default_factory=Chosen)
    permutation_test: PermutationTest | None = None

    @property
    def ranking(self) -> float:
        return self.c_index

    @property
    def interval(self) -> Interval:
        return self.c_index_ci

    @property
    def tells(self) -> bool:
        return self.verdict.tells


class ConcordanceComparison(Struct, kw_only=True, tag_field="target", tag="survival"):
    a: str
    b: str
    c_index_a: float
    c_index_b: float
    p_value: float


class Risk(Struct, kw_only=True):
    score: float  # the log hazard, relative to the average training sample's
    group: str


class SampleRisks(Struct, kw_only=True):
    time: float
    event: bool
    methods: dict[str, Risk]


class SurvivalValidation(Record, kw_only=True, tag_field="target", tag="survival"):
    """How well methods order patients by risk. A fitted model's test on other patients has one fold and one repeat."""

    sample_count: int
    patient_count: int
    event_count: int  # of patients
    folds: int
    repeats: int
    methods: dict[str, Concordance]
    comparisons: list[ConcordanceComparison]
    samples: list[SampleRisks]

    def summary(self, method: str) -> Summary:
        return Summary.of(self.methods[method], self.folds, self.repeats)

    def to_frame(self) -> "DataFrame":
        """A row of measures for each method."""
        return frame(list(self.methods.values()), ["c_index", "c_index_ci", "logrank_p", "tells"], list(self.methods))


class PanelPoint(Ranked, kw_only=True):
    """A panel that all samples chose, with the figures of the panels of its size that the folds chose."""

    tubes: list[str] = []
    tube_count: int = 0
    antibodies: list[str] = []
    antibody_count: int = 0
    channels: list[str] = []
    cost: float = 0.0
    agreement: float  # the share of folds that chose this very panel
    within_margin: bool = False
    error_rate: float | None = None
    # Of the recommended panel:
    unused: list[str] = []  # antibodies that were chosen, but left out because the model never reads them
    chosen: list[Frequency] = []  # how often the folds chose each of its antibodies


class PanelReduction(Record, kw_only=True):
    margin: float
    frontier: list[PanelPoint]  # ever more whole tubes, up to the full panel
    antibody_frontier: list[PanelPoint]  # ever more antibodies, up to the full panel
    recommended: PanelPoint
    validation: ClassValidation | SurvivalValidation  # at the recommended size

    def to_frame(self) -> "DataFrame":
        """A row for each size of panel: whole tubes first, then antibodies."""
        measures = ["auc_roc", "errors"] if self.recommended.c_index is None else ["c_index"]
        columns = ["tube_count", "antibody_count", "cost", *measures, "within_margin", "agreement", "antibodies"]
        return frame([*self.frontier[:-1], *self.antibody_frontier], columns)


def frame(rows: Sequence[Struct], columns: list[str], index: list[str] | None = None) -> "DataFrame":
    from pandas import DataFrame  # slow to import, and only notebooks ask for it

    return DataFrame([[getattr(row, column) for column in columns] for row in rows], columns=columns, index=index)
