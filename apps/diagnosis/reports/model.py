"""A trained model's card."""

from collections.abc import Iterator

import msgspec
from django.urls import reverse

from apps.core.wording import joined, plural
from apps.diagnosis.cards import Card, Origin
from apps.diagnosis.models import TrainedModel
from apps.diagnosis.reports import sentences, wording
from apps.diagnosis.reports.cautions import model_cautions
from apps.diagnosis.reports.methods import settings_in_words
from apps.diagnosis.reports.training import interpretation_blocks
from apps.diagnosis.reports.validation import validation_blocks
from apps.jobs.kinds import kind_of
from apps.jobs.reports.blocks import Block, Facts, Link, Report, Table, Text
from cytocore.evaluation.model_results import Interpretation
from cytocore.predictors.registry import METHODS

OUTCOMES = {"held": "Held", "failed": "Failed", "inconclusive": "Inconclusive"}


def model_card(model: TrainedModel) -> Report:
    card, origin = model.facts, model.facts.origin
    interpretation = msgspec.convert(model.interpretation, Interpretation)
    training = model.first_version.job
    result = kind_of(training).result(training) if training else None
    blocks: list[Block] = [_summary(model), _validation(origin), *evaluation_blocks(model), *_versions(model)]
    if model.notes:
        blocks.append(Text("Notes", model.notes.splitlines()))
    blocks.append(_limits(card, METHODS[model.method].probabilities))
    blocks += interpretation_blocks(interpretation, card.classes, result.validation if result else None, model)
    if result:
        blocks += [block for block in validation_blocks(result) if block.key != "score-histograms"]  # type: ignore[union-attr]
    provenance = {
        "Model": f"no. {model.pk}, digest {model.digest[:12]}",
        "Trained": f"{origin.trained} with Cytoplatform {origin.software}",
        "Snapshot": f"{origin.snapshot[:12]}, of cohort {origin.cohort}",
        "Job": _job(model),
        "Parameters": settings_in_words(card.parameters),
    }
    contrast = sentences.contrast(origin.label, card.classes, origin.follow_up)
    headline = sentences.model(interpretation, contrast, origin.validation, origin.sample_count)
    return Report(headline, blocks, [*model_cautions(model), *origin.warnings], [], origin.methods, provenance)


def evaluation_blocks(model: TrainedModel) -> Iterator[Block]:
    rows = [
        [
            Link(row.cohort, reverse("admin:jobs_job_change", args=[row.job_id])) if row.job_id else row.cohort,
            f"{row.date:%Y-%m-%d}",
            OUTCOMES[row.outcome],
            row.headline,
        ]
        for row in model.evaluations.all()
    ]
    if rows:
        yield Table("evaluations", "Tests on held-out cohorts", ["Cohort", "When", "Calls", "Result"], rows, wide=True)


def _job(model: TrainedModel) -> str:
    if model.job:
        return Link(f"{model.job.pk}, by {model.job.user}", model.job.get_absolute_url())
    return f"None here: imported on {model.created:%Y-%m-%d}. Its figures are as its file states them."


def _summary(model: TrainedModel) -> Facts:
    card, origin = model.facts, model.facts.origin
    items = {
        "Status": f"{model.get_status_display()}, by {model.status_by} on {model.status_since:%Y-%m-%d}",
        "Method": f"{model.method}: {METHODS[model.method].description}",
        "Predicts": f"{origin.label}: {', '.join(card.classes)}",
        "Positive class": card.positive or "None: it calls the likeliest class",
    }
    if card.positive:
        is_probability = METHODS[model.method].probabilities and not origin.follow_up
        threshold = model.predictor.shown_threshold if card.threshold is None else card.threshold
        items["Called above"] = f"A {'probability' if is_probability else 'score'} of {threshold:.3g}"
    items |= {
        "Trained on": f"{plural(origin.sample_count, 'sample')} of cohort {origin.cohort}",
        "Patients": wording.patients(origin.patients_by_class),
        "Takes": "Flow-cytometry files" if model.definition else "A feature table or an expression matrix",
        "Tubes": ", ".join(card.tubes),
        "Needs": ", ".join(card.needs) if 0 < len(card.needs) <= 25 else plural(len(card.needs), "measurement"),
        "Preprocessing": wording.steps(origin.preprocessing),
        "Other instruments": _alignment(card),
    }
    return Facts("Data and method", {name: text for name, text in items.items() if text})


def _alignment(card: Card) -> str:
    if card.source != "events":
        return ""
    if card.alignment is None:
        return "Not aligned: it was trained by release 0.1.0, or on too few patients or events"
    survive = f"{card.alignment.agreement:.0%} of the training samples' calls survive alignment"
    return f"Aligned, sample by sample: {survive}" if card.alignment.is_safe else f"No call: only {survive}"


def _versions(model: TrainedModel) -> Iterator[Block]:
    if recalibrations := model.facts.origin.recalibrations:
        yield Table(
            "recalibrations",
            "How this version was recalibrated",
            ["Cohort", "When", "Patients", "Errors before", "Errors after"],
            [
                [
                    each.cohort,
                    each.date,
                    wording.patients(each.patients_by_class),
                    each.errors_before,
                    each.errors_after,
                ]
                for each in recalibrations
            ],
            "The cross-validation and the coefficients on this card are the first version's.",
            wide=True,
        )
    relatives = [("Earlier", model.parent)] if model.parent else []
    relatives += [("Later", each) for each in model.versions.defer(*TrainedModel.BULKY)]
    if rows := [[when, Link(each, each.get_absolute_url()), each.get_status_display()] for when, each in relatives]:
        yield Table("versions", "Other versions", ["Version", "Model", "Status"], rows, wide=True)


def _validation(origin: Origin) -> Facts:
    found = origin.validation
    if found is None:
        return Facts("Validation", {"Cross-validation": "None was run"})
    measure = "C index" if origin.follow_up else "AUC"
    items = {
        "Design": f"Nested, {plural(found.folds, 'fold')}, {plural(found.repeats, 'repeat')}",
        measure: f"{found.ranking:.3f} (95% CI {wording.interval(found.interval)})",
        "Better than chance": "Yes" if found.tells else "Not shown",
    }
    if found.auc_pr is not None and found.errors is not None:
        items |= {"PR area": f"{found.auc_pr:.3f}", "Errors": f"{round(found.errors, 1):g} in {origin.sample_count}"}
    shares = {
        "Sensitivity": found.sensitivity,
        "Specificity": found.specificity,
        "Balanced accuracy": found.balanced_accuracy,
    }
    return Facts("Validation", items | {name: f"{share:.1%}" for name, share in shares.items() if share is not None})


def _limits(card: Card, gives_probabilities: bool) -> Text:
    classes = [wording.named(name) for name in card.classes]
    said = [
        f"The model knows only {joined(classes)}. Any other condition may be called as one of these.",
        "It was trained on one cohort. Another instrument, reagent lot or way of preparing samples can shift its "
        "scores, so evaluate it on a held-out cohort from where it will be used.",
    ]
    if card.origin.follow_up:
        said[0] = "Its risks are those of patients like its training cohort's, under the same treatment."
    if not gives_probabilities:
        said.append("Its scores rank samples, but are not probabilities.")
    elif card.positive and not card.origin.follow_up:
        patients = card.origin.patients_by_class
        share = patients.get(card.positive, 0) / max(sum(patients.values()), 1)
        said.append(f"Its probabilities assume that {share:.0%} of patients are {classes[1]}, as in training.")
    return Text("Limits", said)
