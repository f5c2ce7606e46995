"""The headlines of results and of models. No sentence here names a patient or a sample."""

from collections.abc import Sequence
from typing import TypeAlias

from django.utils.text import capfirst

from apps.analyses.targets import FollowUp
from apps.core.wording import joined, plural
from apps.diagnosis.reports.warnings import confounders
from apps.diagnosis.reports.wording import interval, named, title, tubes
from apps.diagnosis.results.learning import (
    CohortResult,
    CrossValidationResult,
    EvaluationResult,
    ReductionResult,
    TrainingResult,
)
from cytocore.evaluation.model_results import Interpretation
from cytocore.evaluation.results import CHANCE_LEVEL, Concordance, PanelPoint, Performance, Summary
from cytocore.feature_names import DEVIATION, parse_feature

Figures: TypeAlias = Performance | Concordance | PanelPoint | Summary

SIGNIFICANCE = 0.05
SHIFTED_CALLS = 0.25  # how far the balanced accuracy lies below the AUC
SETTLED = 0.5  # of the folds chose the same panel


def contrast(label: str | None, classes: Sequence[str], follow_up: FollowUp | None) -> str:
    """Follows "tells"."""
    if follow_up:
        return f"higher from lower risk of “{follow_up.event}”"
    if len(classes) > 2:
        return f"the {len(classes)} classes of “{label}” apart"
    rest, positive = classes
    others = "the rest" if rest == f"not {positive}" else named(rest)
    of_label = "" if positive[:1].isalpha() else f" in “{label}”"
    return f"{named(positive)} from {others}{of_label}"


def figures(found: Figures, samples: int) -> str:
    limits = f"{found.ranking:.3f} (95% CI {interval(found.interval)})"
    if isinstance(found, Concordance) or found.errors is None:
        return f"C index {limits} in {plural(samples, 'sample')}"
    return f"AUC {limits}, with {plural(found.errors, 'error')} in {plural(samples, 'sample')}"


def best_method(result: CrossValidationResult) -> str:
    return max(result.methods, key=lambda name: (result.methods[name].tells, result.methods[name].ranking))


def cross_validation(result: CrossValidationResult) -> str:
    best = best_method(result)
    found, tried = result.methods[best], len(result.methods)
    subject = f"The method “{title(best)}”"
    if result.hold_out:
        subject = f"With each “{result.hold_out}” held out, the method “{title(best)}”"
    if tried == 1 or not found.tells:
        return _verdict(subject, result, found) + _caveat(result)
    if found.verdict and found.verdict.p_value * tried >= CHANCE_LEVEL:  # Bonferroni's correction
        doubt = f"But the best of {tried} methods can do as well by luck."
        return (
            f"{subject} may tell {_contrast(result)}: {figures(found, result.sample_count)}. {doubt}{_caveat(result)}"
        )
    return f"{_verdict(subject, result, found)} {_against_the_others(result, best)}{_caveat(result)}"


def training(result: TrainingResult) -> str:
    found = result.validation.summary(result.method) if result.validation else None
    return model(result.interpretation, _contrast(result), found, result.sample_count) + _caveat(result)


def model(facts: Interpretation, contrast: str, found: Summary | None, samples: int) -> str:
    if not facts.coefficients:
        return f"No measurement helps to tell {contrast}, so the model gives every sample the same score."
    features = {row.feature.removesuffix(DEVIATION) for row in facts.coefficients}
    uses = f"The model uses {plural(len(features), 'feature')}"
    if facts.tubes:
        uses += f" from {tubes(facts.tubes)}"
    if found is None:
        return f"{uses}{_leaders(facts)}. No cross-validation has shown how well it tells {contrast}."
    if not found.tells:
        return f"{uses}. In cross-validation its method is not shown to tell {contrast}: {figures(found, samples)}."
    return f"{uses}{_leaders(facts)}. In cross-validation its method tells {contrast}: {figures(found, samples)}."


def reduction(result: ReductionResult) -> str:
    best, full = result.recommended, result.frontier[-1]
    unit = "antibody" if full.tubes else "marker"
    if not full.tells and not best.tells:
        # Among many noisy markers, a small panel can succeed where the full one fails.
        strongest = max(result.frontier + result.antibody_frontier, key=lambda point: point.ranking)
        if not strongest.tells:
            return f"No panel can be recommended. {_verdict('Even the full panel', result, full)}"
        smaller = _verdict(f"A panel of {plural(strongest.antibody_count, unit)}", result, strongest)
        return f"The full panel is too weak a yardstick for a recommendation. {smaller}{_caveat(result)}"
    if best.channels == full.channels:
        kept = _verdict("That", result, full)
        return f"No smaller panel comes within {result.margin:g} of the full one. {kept}{_caveat(result)}"
    size = f"{best.antibody_count} of the {plural(full.antibody_count, unit)}"
    if full.tube_count > 1 and best.tubes:
        enough = capfirst(tubes(best.tubes))
        enough += f" {'is' if best.tube_count == 1 else 'are'} enough"
        if full.antibody_count:
            enough += f", with {size}"
    else:
        enough = f"{size} {'is' if best.antibody_count == 1 else 'are'} enough"
    if best.errors is None or full.errors is None:
        compared = f"C index {best.ranking:.3f} in {result.sample_count} samples, against {full.ranking:.3f}"
    else:
        compared = (
            f"AUC {best.ranking:.3f} and {plural(best.errors, 'error')} in {result.sample_count} samples, "
            f"against {full.ranking:.3f} and {round(full.errors, 1):g}"
        )
    return f"{enough}: {compared} with the full panel. {settledness(best)}{_caveat(result)}"


def settledness(panel: PanelPoint) -> str:
    if panel.agreement >= SETTLED:
        return f"{panel.agreement:.0%} of the folds made this very choice."
    return f"Only {panel.agreement:.0%} of the folds made this very choice, so other panels may do as well."


def has_shifted_calls(found: Performance) -> bool:
    """The scores rank the samples, but the threshold does not part them."""
    return found.tells and found.auc_roc - found.balanced_accuracy > SHIFTED_CALLS


def evaluation(result: EvaluationResult) -> str:
    found = result.methods[result.method]
    if isinstance(found, Performance) and has_shifted_calls(found):
        return (
            f"On this held-out cohort the model ranks the samples better than it calls them: "
            f"{figures(found, result.sample_count)}. Its scores are shifted here, so its calls do not hold."
        )
    failed = " That is much worse than expected, so its calls do not hold here." if result.outcome == "failed" else ""
    return _verdict("On this held-out cohort the model", result, found) + failed + _caveat(result)


def _contrast(result: CohortResult) -> str:
    return contrast(result.label, result.classes, result.follow_up)


def _verdict(subject: str, result: CohortResult, found: Figures) -> str:
    verb = "tells" if found.tells else "is not shown to tell"
    return f"{subject} {verb} {_contrast(result)}: {figures(found, result.sample_count)}."


def _against_the_others(result: CrossValidationResult, best: str) -> str:
    differing = [
        f"“{title(pair.a if pair.b == best else pair.b)}”"
        for pair in result.comparisons
        if best in (pair.a, pair.b) and pair.p_value < SIGNIFICANCE
    ]
    if len(differing) > 1:
        others = f"{joined(differing)} differ from it significantly"
    else:
        others = f"{joined(differing) or 'no other'} differs from it significantly"
    own = round(result.methods[best].ranking, 3)
    rankings = [round(each.ranking, 3) for each in result.methods.values()]
    if own < max(rankings):
        return f"It is the best of those that tell, among {len(rankings)} methods; {others}."
    verb = "shares" if rankings.count(own) > 1 else "has"
    return f"It {verb} the highest {result.measure} of {len(rankings)} methods; {others}."


def _leaders(facts: Interpretation) -> str:
    """The one population, or the two markers, with the largest weights."""
    features = [parse_feature(row.feature) for row in facts.coefficients]
    if features[0].channel in {population.name for population in facts.populations}:
        return f", above all the share of {features[0].label} cells"
    measured = {parse_feature(name).label for name in facts.needs}
    markers = list(dict.fromkeys(each.label for each in features if each.label in measured))
    return f", above all {joined(markers[:2])}" if len(markers) > 2 else ""


def _caveat(result: CohortResult) -> str:
    names = [row.annotation for row in confounders(result) if row.annotation != result.hold_out]
    genes = f" It drew on {result.genes}." if result.genes else ""
    return f"{genes} Beware: “{names[0]}” alone also predicts the label." if names else genes
