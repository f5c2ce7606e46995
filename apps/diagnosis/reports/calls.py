"""One call in words."""

from django.urls import reverse

from apps.core.wording import joined
from apps.diagnosis.reports.wording import named
from apps.diagnosis.results.applying import PredictionRow
from apps.flow.models import Tube


def headline(row: PredictionRow) -> str:
    if row.call is None:
        return f"The call for sample {row.sample} is withheld. {row.withheld}"
    strength = f"a score of {row.score:.3g}"
    if row.probabilities:
        strength = f"a probability of {percent(row.probabilities[row.call])}"
    if row.risk is not None:
        strength = score(row)
    reasons = f", mainly from {found}" if (found := drivers(row)) else ""
    return f"Sample {row.sample} is called {named(row.call)}, with {strength}{reasons}."


def score(row: PredictionRow) -> str:
    """With what it takes to read it against the call."""
    if row.score is None:
        return ""
    if row.risk is not None:
        return f"a risk of {percent(row.risk)} {horizon(row)}"
    rule = "" if row.threshold is None else f" (called above {row.threshold:.3g})"
    return f"{row.score:.3f} for {row.scored_class}{rule}"


def horizon(row: PredictionRow) -> str:
    return f"within {row.time:g} {row.time_unit}" if row.time_unit else f"by the time {row.time:g}"


def percent(share: float) -> str:
    """No model is certain."""
    if share > 0.999:
        return "over 99.9%"
    return "under 0.1%" if share < 0.001 else f"{share:.1%}"


def drivers(row: PredictionRow) -> str:
    """The markers that pushed hardest towards the call, each as high or low."""
    sign = 1 if row.call == row.scored_class else -1
    names = [term.marker for term in row.contributions if sign * term.contribution > 0][:2]
    # It may be the lack of a population that tells, so the sentence gives its share.
    shares = {each.name: f"its share of “{each.name}” cells ({each.share:.1%})" for each in row.populations}
    if names and names[0] in shares:
        return shares[names[0]]
    directions = {"high": "high {}", "low": "low {}", "within": "{} in the usual range", None: "{}"}
    words = shares | {each.marker: directions[each.direction].format(each.marker) for each in row.markers}
    return joined([words.get(name, name) for name in names])


def flags(row: PredictionRow) -> list[str]:
    found = [
        "withheld" if row.withheld else None,
        *(f"{Tube.FLAGS.get(flag.code, flag.code)} in {flag.tube}" for flag in row.flags),
        "unlike the training data" if row.unlike_training else None,
        "aligned" if row.aligned and not row.withheld else None,
        "part of the training data" if row.in_training else None,
    ]
    return list(dict.fromkeys(filter(None, found)))


def url(row: PredictionRow) -> str:
    return reverse("admin:diagnosis_prediction_change", args=[row.id])
