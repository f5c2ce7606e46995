"""What a reader of any of a model's results must know of the model."""

from apps.core.wording import joined, plural
from apps.diagnosis.cards import Card
from apps.diagnosis.changes import training_changes
from apps.diagnosis.models import ModelStatus, TrainedModel


def model_cautions(model: TrainedModel) -> list[str]:
    """What has happened to it since it was trained."""
    said = []
    if model.status == ModelStatus.DRAFT:
        said.append("The model is a draft: no manager has approved it.")
    if model.status == ModelStatus.RETIRED:
        said.append(f"The model was retired on {model.status_since:%Y-%m-%d}.")
    if failed := list(dict.fromkeys(model.evaluations.filter(outcome="failed").values_list("cohort", flat=True))):
        cohorts = joined([f"“{name}”" for name in failed])
        said.append(
            f"The model failed an evaluation on {cohorts}: its calls do not hold there. For such samples, recalibrate "
            "it or train another."
        )
    changes = training_changes(model)
    if changes.withdrawn:
        samples = plural(changes.withdrawn, "sample")
        said.append(f"{samples} of the model's training cohort withdrew later. Train a new model.")
    if changes.corrected:
        said.append(
            f"The model is out of date: {plural(changes.corrected, 'sample')} that it learned from changed since, in "
            "label or measurements, or left the cohort. Train a new model."
        )
    return said


def caveats(model: TrainedModel) -> list[str]:
    """What its card has said from the start."""
    card, said = model.facts, []
    if card.origin.validation and not card.origin.validation.tells:
        said.append("In cross-validation, the model's method was not shown to do better than chance.")
    return [*said, *cannot_align(card), *(f"Of its training: {warning}" for warning in card.origin.warnings)]


def cannot_align(card: Card) -> list[str]:
    if card.source != "events" or card.alignment:
        return []
    return [
        "The model cannot align samples, and may not notice those of another instrument or export. A model trained "
        "now on at least five patients can."
    ]
