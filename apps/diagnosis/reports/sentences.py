"""Results in plain words. No sentence here names a patient or a sample."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any

from cytocore.feature_names import DEVIATION, parse_feature

Result = Mapping[str, Any]

SIGNIFICANCE = 0.05
FEW_PATIENTS = 10
MANY_UNLIKE, MANY_UNLIKE_SHARE = 3, 0.2  # of a job's samples; chance flags a few in a hundred
SHIFTED_CALLS = 0.25  # how far the balanced accuracy lies below the AUC
ABOUT_COLLECTION = re.compile(
    r"(?i)batch|instrument|cytomet|machine|device|hospital|cent(re|er)|operator|technician|institut|laborat|experiment"
    r"|(?<![a-z])(site|lab|clinic|plate|run|lot|day|date|drawn|collected|acquired|year|cohort|study|source|location)s?(id)?(?![a-z])"
)
# Such annotations follow from the diagnosis, so it is no surprise that they give it away.
ABOUT_THE_DISEASE = re.compile(
    r"(?i)sub-?type|diagnos|disease|label|condition|health|blast|(?<![a-z])(fab|who)(?![a-z])"
)


def count(number: float, thing: str) -> str:
    plural = thing[:-1] + "ies" if thing.endswith("y") else thing + "s"
    return f"{round(number, 1):g} {thing if number == 1 else plural}"


def joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def patients(result: Result) -> str:
    return ", ".join(f"{number} {named(name)}" for name, number in result["patients_by_class"].items())


def steps(preprocessing: Sequence[str]) -> str:
    return " ".join(step.rstrip(".") + "." for step in preprocessing)


def interval(limits: Sequence[float]) -> str:
    return f"{limits[0]:.3f} to {limits[1]:.3f}"


def figures(summary: Result, samples: int) -> str:
    area = f"AUC {summary['auc_roc']:.3f} (95% CI {interval(summary['auc_roc_ci'])})"
    return f"{area}, with {count(summary['errors'], 'error')} in {count(samples, 'sample')}"


def beats_chance(summary: Result) -> bool:
    return summary["auc_roc_ci"][0] > 0.5


def beats_luck(result: Result, summary: Result, *, picked_from: int) -> bool:
    """The best of several tries beats chance more often than one does: Mann-Whitney's test, after Bonferroni."""
    sizes = result["patients_by_class"].values()
    cases, total = min(sizes), sum(sizes)
    by_chance = NormalDist(0.5, ((total + 1) / (12 * cases * (total - cases))) ** 0.5)
    return beats_chance(summary) and summary["auc_roc"] > by_chance.inv_cdf(1 - SIGNIFICANCE / 2 / picked_from)


def contrast(result: Result) -> str:
    """Follows "tells"."""
    if result["positive"] is None:
        return f"the {len(result['classes'])} classes of “{result['label']}” apart"
    rest = result["classes"][0]
    others = "the rest" if rest == f"not {result['positive']}" else named(rest)
    of_label = "" if result["positive"][:1].isalpha() else f" in “{result['label']}”"
    return f"{named(result['positive'])} from {others}{of_label}"


def verdict(subject: str, result: Result, summary: Result) -> str:
    verb = "tells" if beats_chance(summary) else "is not shown to tell"
    return f"{subject} {verb} {contrast(result)}: {figures(summary, result['sample_count'])}."


def best_method(result: Result) -> str:
    return max(result["methods"], key=lambda name: result["methods"][name]["auc_roc"])


def cross_validation(result: Result) -> str:
    best = best_method(result)
    subject = f"With each “{result['hold_out']}” held out, {best}" if result["hold_out"] else f"The method {best}"
    summary, tried = result["methods"][best], len(result["methods"])
    said = [verdict(subject, result, summary)]
    if tried > 1 and beats_chance(summary) and not beats_luck(result, summary, picked_from=tried):
        said = [
            f"{subject} may tell {contrast(result)}: {figures(summary, result['sample_count'])}.",
            f"But the best of {tried} methods can do as well by luck.",
        ]
    elif tried > 1 and beats_chance(summary):
        differing = [
            pair["a"] if pair["b"] == best else pair["b"]
            for pair in result["comparisons"]
            if best in (pair["a"], pair["b"]) and pair["p_value"] < SIGNIFICANCE
        ]
        who = f"{joined(differing)} differ{'s' * (len(differing) == 1)}" if differing else "no other differs"
        areas = [f"{each['auc_roc']:.3f}" for each in result["methods"].values()]
        has = "shares" if areas.count(f"{summary['auc_roc']:.3f}") > 1 else "has"
        said.append(f"It {has} the highest AUC of {tried} methods; {who} from it significantly.")
    return " ".join(said) + _caveat(result)


def training(result: Result) -> str:
    report = result["validation"]
    return model(result, report and report["methods"][result["method"]]) + _caveat(result)


def model(facts: Result, summary: Result | None) -> str:
    if not facts["coefficients"]:
        return f"No measurement helps to tell {contrast(facts)}, so the model gives every sample the same score."
    used = count(len({row["feature"].removesuffix(DEVIATION) for row in facts["coefficients"]}), "feature")
    where = f" from {_tubes(facts['tubes'])}" if facts["tubes"] else ""
    uses = f"The model uses {used}{where}{_leaders(facts)}."
    if summary is None:
        return f"{uses} No cross-validation has shown how well it tells {contrast(facts)}."
    return f"{uses} {verdict('In cross-validation its method', facts, summary)}"


def reduction(result: Result) -> str:
    best, full = result["recommended"], result["frontier"][-1]
    unit = "antibody" if full["tubes"] else "marker"
    # Among many noisy markers, a small panel can succeed where the full one fails.
    points = result["frontier"][:-1] + result["antibody_frontier"]
    if not beats_chance(full) and not beats_luck(result, best, picked_from=len(points)):
        strongest = max(points, key=lambda point: point["auc_roc"])
        if beats_luck(result, strongest, picked_from=len(points)):
            smaller = f"A panel of {count(strongest['antibody_count'], unit)}"
            doubt = "The full panel is too weak a yardstick for a recommendation."
            return f"{doubt} {verdict(smaller, result, strongest)}{_caveat(result)}"
        return f"No panel can be recommended. {verdict('Even the full panel', result, full)}"
    if best == full:
        kept = verdict("That", result, full) + _caveat(result)
        return f"No smaller panel comes within {result['margin']:g} of the full one. {kept}"
    size = f"{best['antibody_count']} of the {count(full['antibody_count'], unit)}"
    if full["tube_count"] > 1:
        tubes = _tubes(best["tubes"])
        start = f"T{tubes[1:]} {'is' if len(best['tubes']) == 1 else 'are'} enough"
        start += f", with {size}" if full["antibody_count"] else ""
    else:
        start = f"{size} {'is' if best['antibody_count'] == 1 else 'are'} enough"
    return (
        f"{start}: AUC {best['auc_roc']:.3f} and {count(best['errors'], 'error')} in {result['sample_count']} samples, "
        f"against {full['auc_roc']:.3f} and {round(full['errors'], 1):g} with the full panel.{_caveat(result)}"
    )


def evaluation(result: Result) -> str:
    summary = result["methods"][result["method"]]
    if beats_chance(summary) and summary["auc_roc"] - summary["balanced_accuracy"] > SHIFTED_CALLS:
        return (
            f"On this held-out cohort the model ranks the samples better than it calls them: "
            f"{figures(summary, result['sample_count'])}. Its scores are shifted here, so its calls do not hold."
        )
    return verdict("On this held-out cohort the model", result, summary) + _caveat(result)


def prediction(result: Result) -> str:
    calls = Counter(row["call"] for row in result["predictions"])
    if calls.total() == 1:
        said = "One sample was scored."  # its call is one person's value, and a headline outlives their withdrawal
    else:
        tally = joined([f"{calls[name]} {named(name)}" for name in reversed(result["classes"]) if calls[name]])
        said = f"Of {calls.total()} samples, the model calls {tally}."
    return (
        said
        + (f" {len(result['left_out'])} could not be scored." if result["left_out"] else "")
        + (" Beware: many are unlike the training data." if _shifted(result["predictions"]) else "")
    )


def prediction_warnings(result: Result) -> list[str]:
    rows = result["predictions"]
    said = [*_left_out(result), *result.get("doubts", ()), *_unlike(rows)]
    if seen := sum(row["in_training"] for row in rows):
        said.append(f"Part of the training data, so the call is no test of the model: {count(seen, 'sample')}.")
    return said


def shifted_batch(*, samples: int, unlike: int) -> list[str]:
    """A shift that all samples share may carry only some of them past the model's limits."""
    if unlike < max(MANY_UNLIKE, MANY_UNLIKE_SHARE * samples):
        return []
    return [
        f"{unlike} of the {samples} samples scored together are unlike the training data. The instrument, its settings "
        "or the export of the files may differ, so doubt every call, flagged or not."
    ]


def warnings(result: Result) -> list[str]:
    said = [
        f"The label can be told from “{row['annotation']}” alone (AUC {row['auc_roc']:.2f}, p = {row['p_value']:.1g}). "
        + (
            "It was held out, but a class that is rare in a group is still hard to test there."
            if row["annotation"] == result.get("hold_out")
            else "A model may learn that in place of the disease. Cross-validate with it held out to find out."
        )
        for row in confounders(result)
    ]
    others = [
        f"“{row['annotation']}” (AUC {row['auc_roc']:.2f})"
        for row in result["confounding"]
        if row["confounded"] and row not in confounders(result) and not ABOUT_THE_DISEASE.search(row["annotation"])
    ]
    if others:
        said.append(
            f"The label also goes with {joined(others[:3])}. If that reflects how samples were collected or measured, "
            "a model may learn it in place of the disease."
        )
    said += [*_left_out(result), *result.get("doubts", ())]
    name, fewest = min(result["patients_by_class"].items(), key=lambda item: item[1])
    if fewest < FEW_PATIENTS:
        said.append(f"The class {named(name)} has only {count(fewest, 'patient')}, so every estimate is rough.")
    if result["assumed_patients"]:
        said.append(
            f"No patient was named for {count(result['assumed_patients'], 'sample')}, so each counts as its own "
            "patient. If one person gave several, the estimates are too good."
        )
    return [*said, *_unlike(result.get("samples", ()))]


def confounders(result: Result) -> list[Result]:
    """The annotations that give the label away, and that say where, when or how a sample was measured."""
    return [
        row
        for row in result["confounding"]
        if row["confounded"]
        and (ABOUT_COLLECTION.search(row["annotation"]) or row["annotation"] == result.get("hold_out"))
    ]


def _unlike(rows: Sequence[Result]) -> list[str]:
    if not (unlike := sum(row.get("unlike_training", False) for row in rows)):
        return []
    return _shifted(rows) or [f"Unlike the training data, so the call may not hold: {count(unlike, 'sample')}."]


def _shifted(rows: Sequence[Result]) -> list[str]:
    return shifted_batch(samples=len(rows), unlike=sum(row["unlike_training"] for row in rows))


def _leaders(facts: Result) -> str:
    """The one population, or the two markers, with the largest weights."""
    features = [parse_feature(row["feature"]) for row in facts["coefficients"]]
    if features[0].statistic == "share" and facts["populations"]:
        return f", above all the share of {features[0].label} cells"
    measured = {parse_feature(name).label for name in facts["needs"]}
    markers = list(dict.fromkeys(each.label for each in features if each.label in measured))
    return f", above all {joined(markers[:2])}" if len(markers) > 2 else ""


def _caveat(result: Result) -> str:
    names = [f"“{row['annotation']}”" for row in confounders(result) if row["annotation"] != result.get("hold_out")]
    return f" Beware: {names[0]} alone also predicts the label." if names else ""


def _left_out(result: Result) -> list[str]:
    reasons = Counter(row["reason"] for row in result["left_out"])
    if not reasons:
        return []
    if len(reasons) == 1:
        why = f"{'it' if reasons.total() == 1 else 'each'} {next(iter(reasons))}"
    else:
        why = "; ".join(f"{reason} ({number})" for reason, number in reasons.most_common(3)) + "; …" * (
            len(reasons) > 3
        )
    return [f"{count(reasons.total(), 'sample')} left out: {why}."]


def _tubes(tubes: Sequence[str]) -> str:
    names = [re.sub(r"^T(?=\d+$)", "", tube) for tube in tubes]
    return count(len(tubes), "tube") if len(tubes) > 6 else f"tube{'s' * (len(tubes) > 1)} {joined(names)}"


def named(name: str) -> str:
    return name if name[:1].isalpha() else f"“{name}”"
