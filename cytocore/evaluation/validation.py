"""Nested, repeated cross-validation of several methods on the same folds.

The work comes in pieces, one repeat of one method each, that can be run anywhere in any grouping and then reported
together. No number in a piece depends on what else was run with it.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from cytocore.errors import InputError
from cytocore.evaluation.design import Design, plan
from cytocore.evaluation.fitting import score_folds
from cytocore.evaluation.held_out import HeldOut, Repeat, frequencies, gather
from cytocore.evaluation.performance import validate_classes
from cytocore.evaluation.prognosis import Annotations, validate_survival
from cytocore.evaluation.ranking import Ranking, rank, single_feature_p, verdict_of
from cytocore.evaluation.results import CHANCE_LEVEL, ClassValidation, PermutationTest, SurvivalValidation, Verdict
from cytocore.inputs import column_names
from cytocore.measurements import Measurements, as_table
from cytocore.predictors.base import Predictor
from cytocore.predictors.model import Predictions
from cytocore.predictors.registry import make_predictor
from cytocore.progress import Progress, portion, unreported
from cytocore.targets import Classes, Target, define_target

Validation: TypeAlias = ClassValidation | SurvivalValidation

VERDICT_SEED = 0
VERDICT_REPEATS = 10
VERDICT_SHUFFLES = 39  # chance beats them all once in 40 times, which is `CHANCE_LEVEL`
UNSETTLED = (0.0025, 0.25)  # a first repeat with a p-value between these could be a lucky or an unlucky one


class Trial(Struct):
    """All that was run of one method."""

    repeats: list[Repeat]
    verdict: Verdict
    null_areas: list[float] = []


@dataclass
class Runner:
    """Cross-validates one method, and remembers the repeats that are `done`, from the first on."""

    predictor: Predictor
    data: Measurements
    design: Design
    done: list[Repeat] = field(default_factory=list)

    def run(self, repeats: Iterable[int], progress: Progress = unreported) -> list[Repeat]:
        splits = [self.design.splits(repeat) for repeat in repeats]
        every_fold = [fold for folds in splits for fold in folds]
        scored = iter(score_folds(self.predictor, self.data, self.design, every_fold, progress))
        gathered = []
        for folds in splits:
            results = [next(scored) for _ in folds]
            predictions, weights = [each.predictions for each in results], [each.weights for each in results]
            gathered.append(gather([test for _, test in folds], predictions, weights))
        return gathered

    def first(self, count: int, progress: Progress = unreported) -> list[Repeat]:
        if count > len(self.done):
            self.done = self.done + self.run(range(len(self.done), count), progress)
        return self.done[:count]

    def null_areas(self, shuffles: Sequence[int], progress: Progress = unreported) -> list[float]:
        """The AUC, or the C index, of one whole cross-validation on each shuffle of the target."""
        areas = []
        for done, number in enumerate(shuffles):
            null = Runner(self.predictor, self.data, self.design.shuffled(number))
            repeats = null.run([0], portion(progress, done / len(shuffles), (done + 1) / len(shuffles)))
            areas.append(ranking_of(null.design.target, repeats).area.value)
        return areas

    def verdict(self, progress: Progress = unreported) -> Verdict:
        """It has its own seed and number of repeats, so that no job's settings can turn it."""
        if self.design.seed != VERDICT_SEED or self.predictor.seed != VERDICT_SEED:
            predictor = clone(self.predictor).set_params(seed=VERDICT_SEED)
            design = replace(self.design, seed=VERDICT_SEED, sensitivity=None)
            return Runner(predictor, self.data, design).verdict(progress)
        target, repeats = self.design.target, self.first(1, portion(progress, 0, 0.05))
        ranking = ranking_of(target, repeats)
        is_open = UNSETTLED[0] < ranking.p_value(cross_validated=True) < UNSETTLED[1] and ranking.area.value < 1
        if is_open and not self.design.has_fixed_folds:
            repeats = self.first(VERDICT_REPEATS, portion(progress, 0.05, 0.2))
            ranking = ranking_of(target, repeats)
        p_value = ranking.p_value(cross_validated=True)
        # Among many features one may fit by luck, and win in every fold. Only shuffles can tell how often.
        lucky_features = repeats[0].candidates * single_feature_p(target, HeldOut.of(repeats).scores, ranking)
        if p_value < CHANCE_LEVEL <= lucky_features:
            p_value = max(p_value, self._shuffled_p(ranking.area.value, portion(progress, 0.2, 1)))
        return verdict_of(p_value, len(repeats))

    def _shuffled_p(self, observed: float, progress: Progress) -> float:
        """Besag and Clifford's sequential test: 1 / n if the n-th shuffle is the first to do as well, or else 0."""
        for number in range(VERDICT_SHUFFLES):
            share = portion(progress, number / VERDICT_SHUFFLES, (number + 1) / VERDICT_SHUFFLES)
            if self.null_areas([number], share)[0] >= observed - 1e-12:
                return 1 / (number + 1)
        return 0.0


def cross_validate(
    data: Measurements | ArrayLike,
    labels: Sequence[Hashable] | None = None,
    patients: Sequence[Hashable] | None = None,
    *,
    time: ArrayLike | None = None,
    event: ArrayLike | None = None,
    methods: str | Predictor | Sequence[str | Predictor] = ("mean_lasso",),
    positive: str | None = None,
    folds: int | None = None,
    repeats: int = 10,
    seed: int = 0,
    sites: Sequence[str] | None = None,
    sensitivity: float | None = None,
    covariates: Annotations | None = None,
    permutations: int = 0,
    progress: Progress = unreported,
) -> Validation:
    """Estimate how well methods would do on new patients, with everything learned inside the training folds.

    Parameters
    ----------
    data : DataFrame, array, FeatureTable or EventCohort
        The samples' measurements.
    labels : sequence, optional
        Each sample's class.
    patients : sequence, optional
        Each sample's patient. A patient's samples are held out together.
    time, event : array-like, optional
        In place of `labels`: how long each patient was followed, and 1 if that ended in the event or 0 if not.
    methods : name or predictor, or a sequence of them
        Two settings of one method are reported under names that say how they differ.
    positive : str, optional
        The disease, where the classes' names do not tell. Among many classes it is set against the rest.
    folds, repeats, seed : int
        By default 10 folds, or as many as the rarest class has patients.
    sites : sequence of str, optional
        Each sample's site or batch, to hold each out whole.
    sensitivity : float, optional
        Choose each model's threshold to find this share of the positive class.
    covariates : DataFrame or dict of sequences, optional
        Of a time to an event: annotations, such as age, to which the model's risk may add.
    permutations : int
        The number of shuffles of a permutation test.
    progress : callable, optional
        Is told the share of the work that is done.

    Returns
    -------
    ClassValidation or SurvivalValidation
        With the keys of the `cross_validate` job, and `to_frame()`.

    Examples
    --------
    >>> import numpy as np
    >>> values = np.random.default_rng(0).normal(size=(40, 3))
    >>> values[:20, 0] += 8
    >>> result = cross_validate(values, ["AML"] * 20 + ["normal"] * 20, methods=["mean_lda"], repeats=1)
    >>> result["methods"]["mean_lda"]["auc_roc"], result.methods["mean_lda"].tells
    (1.0, True)
    """
    target = define_target(labels, patients, positive=positive, time=time, event=event)
    if isinstance(methods, str | BaseEstimator):
        methods = [methods]
    if repeats < 1 or not methods:
        raise InputError("Cross-validation needs at least one method and one repeat.")
    design = plan(target, folds=folds, repeats=repeats, seed=seed, sites=sites, sensitivity=sensitivity)
    predictors = [as_predictor(each, seed) for each in methods]
    trials = {}
    for position, (name, predictor) in enumerate(zip(_distinct_names(predictors), predictors, strict=True)):
        share = portion(progress, position / len(methods), (position + 1) / len(methods))
        middle = design.repeats / (design.repeats + permutations)
        runner = Runner(predictor, as_measurements(data), design)
        done = runner.first(design.repeats, portion(share, 0, middle))
        trials[name] = Trial(done, runner.verdict(), runner.null_areas(range(permutations), portion(share, middle, 1)))
    return report(design, trials, covariates)


def report(design: Design, trials: Mapping[str, Trial], covariates: Annotations | None = None) -> Validation:
    held_out = {name: HeldOut.of(trial.repeats) for name, trial in trials.items()}
    verdicts = {name: trial.verdict for name, trial in trials.items()}
    found = _validate(design.target, held_out, verdicts, design.sites, covariates)
    for name, trial in trials.items():
        found.methods[name].chosen = frequencies(trial.repeats)
        if trial.null_areas:
            found.methods[name].permutation_test = _permutation_test(design.target, trial)
    return found


def assess(target: Target, name: str, predictions: Predictions, covariates: Annotations | None = None) -> Validation:
    """A fitted model's performance on other patients, in the shape of a cross-validation with one fold."""
    repeats = [gather([np.arange(len(target))], [predictions], [])]
    verdict = verdict_of(ranking_of(target, repeats).p_value(cross_validated=False), repeats=1)
    return _validate(target, {name: HeldOut.of(repeats)}, {name: verdict}, None, covariates)


def ranking_of(target: Target, repeats: Sequence[Repeat]) -> Ranking:
    held_out = HeldOut.of(repeats)
    return rank(target, held_out.scores, held_out.fold_of)


def as_measurements(data: Measurements | ArrayLike) -> Measurements:
    return data if isinstance(data, Measurements) else as_table(data, column_names(data))


def as_predictor(method: str | Predictor, seed: int) -> Predictor:
    if isinstance(method, str):
        return make_predictor(method, seed=seed)
    if not isinstance(method, Predictor):
        raise InputError(
            f"A method is a name or one of cytocore's predictors, and not a {type(method).__name__}. "
            "Give other estimators to scikit-learn's own cross-validation.",
            field="method",
        )
    return method


def _validate(
    target: Target,
    methods: Mapping[str, HeldOut],
    verdicts: Mapping[str, Verdict],
    sites: Sequence[str] | None,
    covariates: Annotations | None,
) -> Validation:
    if isinstance(target, Classes):
        return validate_classes(target, methods, verdicts, sites)
    columns = {} if covariates is None else {name: list(covariates[name]) for name in covariates}
    if any(len(values) != len(target) for values in columns.values()):
        raise InputError(f"A covariate needs one value for each of the {len(target)} samples.", field="covariates")
    return validate_survival(target, methods, verdicts, sites, columns)


def _permutation_test(target: Target, trial: Trial) -> PermutationTest:
    # Like is compared with like: a shuffle has one repeat, and a mean over repeats would vary less.
    observed = ranking_of(target, trial.repeats[:1]).area.value
    as_good = sum(area >= observed - 1e-12 for area in trial.null_areas)
    p_value = (1 + as_good) / (1 + len(trial.null_areas))
    return PermutationTest(observed=observed, null_areas=trial.null_areas, p_value=p_value)


def _distinct_names(predictors: Sequence[Predictor]) -> list[str]:
    """Each method's name, with the settings in which it differs from its namesakes: "gmlvq (steps=20)"."""
    names = []
    seen: Counter[str] = Counter()
    for predictor in predictors:
        namesakes = [other.params | {"seed": other.seed} for other in predictors if other.name == predictor.name]
        differences = [
            f"{key}={value}"
            for key, value in (predictor.params | {"seed": predictor.seed}).items()
            if any(other[key] != value for other in namesakes)
        ]
        name = f"{predictor.name} ({', '.join(differences)})" if differences else predictor.name
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return names
