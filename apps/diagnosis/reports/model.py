"""A trained model, for people: the result of the job that made it, and its card."""

from collections.abc import Iterator

import msgspec

from apps.analyses.models import Snapshot
from apps.diagnosis.cards import Origin
from apps.diagnosis.models import ModelStatus, TrainedModel
from apps.diagnosis.reports import sentences, wording
from apps.diagnosis.reports.methods import settings_in_words
from apps.diagnosis.reports.tables import Block
from apps.diagnosis.reports.training import interpretation_blocks
from apps.diagnosis.reports.validation import validation_blocks
from apps.diagnosis.reports.wording import count
from apps.jobs.kinds import kind_of
from apps.jobs.models import Job, Status
from apps.jobs.reports.blocks import Facts, Link, Report, Table, Text
from cytocore.evaluation.model_results import Interpretation
from cytocore.predictors.registry import METHODS


def model_card(model: TrainedModel) -> Report:
    card, origin = model.card, model.card["origin"]
    facts, trained = msgspec.convert(model.interpretation, Interpretation), msgspec.convert(origin, Origin)
    result = kind_of(model.job).result(model.job) if model.job else None
    blocks: list[Block] = [_summary(model), _validation(trained), *_evaluations(model)]
    if model.notes:
        blocks.append(Text("Notes", model.notes.splitlines()))
    blocks.append(_limits(model))
    blocks += interpretation_blocks(facts, card["classes"], result and result.validation, model)
    if result:
        blocks += [block for block in validation_blocks(result) if block.key != "score-histograms"]  # type: ignore[union-attr]
    provenance = {
        "Model": f"no. {model.pk}, digest {model.digest[:12]}",
        "Trained": f"{origin['trained']} with Cytoplatform {origin['software']}",
        "Snapshot": f"{origin['snapshot'][:12]}, of cohort {origin['cohort']}",
        "Job": Link(f"{model.job.pk}, by {model.job.user}", model.job.get_absolute_url())
        if model.job
        else f"None here: imported on {model.created:%Y-%m-%d}. Its figures are as its file states them.",
        "Parameters": settings_in_words(card["parameters"]),
    }
    warnings = [*model_cautions(model), *origin["warnings"]]
    contrast = sentences.contrast(trained.label, card["classes"], trained.follow_up)
    return Report(
        sentences.model(facts, contrast, trained.validation, trained.sample_count),
        blocks,
        warnings,
        [],
        origin["methods"],
        provenance,
    )


def model_cautions(model: TrainedModel) -> list[str]:
    said = []
    if model.status == ModelStatus.DRAFT:
        said.append("The model is a draft: no manager has approved it.")
    if model.status == ModelStatus.RETIRED:
        said.append(f"The model was retired on {model.status_since:%Y-%m-%d}.")
    if withdrawn := Snapshot.objects.filter(job=model.job_id).values_list("withdrawn", flat=True).first():
        said.append(f"{count(withdrawn, 'sample')} of the model's training cohort withdrew later. Train a new model.")
    return said


def _summary(model: TrainedModel) -> Facts:
    card, origin = model.card, model.card["origin"]
    needs = card["needs"]
    return Facts(
        "Data and method",
        {
            "Status": f"{model.get_status_display()}, by {model.status_by} on {model.status_since:%Y-%m-%d}",
            "Method": f"{model.method}: {METHODS[model.method].description}",
            "Predicts": f"{origin['label']}: {', '.join(card['classes'])}",
            "Positive class": card["positive"] or "None: it calls the likeliest class",
            "Trained on": f"{count(origin['sample_count'], 'sample')} of cohort {origin['cohort']}",
            "Patients": wording.patients(origin["patients_by_class"]),
            "Takes": "Flow-cytometry files" if model.definition else "A feature table",
            **({"Tubes": ", ".join(card["tubes"])} if card["tubes"] else {}),
            "Needs": ", ".join(needs) if 0 < len(needs) <= 25 else count(len(needs), "measurement"),
            **({"Preprocessing": wording.steps(origin["preprocessing"])} if origin["preprocessing"] else {}),
        },
    )


def _validation(origin: Origin) -> Facts:
    found = origin.validation
    if found is None:
        return Facts("Validation", {"Cross-validation": "None was run"})
    measure = "C index" if origin.follow_up else "AUC"
    items = {
        "Design": f"Nested, {count(found.folds, 'fold')}, {count(found.repeats, 'repeat')}",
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


def _evaluations(model: TrainedModel) -> Iterator[Block]:
    tests = model.uses.filter(job__kind="evaluate", job__status=Status.SUCCEEDED).values("job")
    jobs = Job.objects.filter(pk__in=tests).defer("result")
    if rows := [[Link(job.subject, job.get_absolute_url()), job.created, job.headline] for job in jobs]:
        yield Table("evaluations", "Tests on held-out cohorts", ["Cohort", "When", "Result"], rows, wide=True)


def _limits(model: TrainedModel) -> Text:
    card, origin = model.card, model.card["origin"]
    classes = [wording.named(name) for name in card["classes"]]
    said = [
        f"The model knows only {wording.joined(classes)}. Any other condition is called as one of these.",
        "It was trained on one cohort. Another instrument, reagent lot or way of preparing samples can shift its "
        "scores, so evaluate it on a held-out cohort from where it will be used.",
    ]
    if card["positive"] and METHODS[model.method].probabilities:
        patients = origin["patients_by_class"]
        share = patients.get(card["positive"], 0) / max(sum(patients.values()), 1)
        said.append(f"Its probabilities assume that {share:.0%} of patients are {classes[1]}, as in training.")
    if not METHODS[model.method].probabilities:
        said.append("Its scores rank samples, but are not probabilities.")
    return Text("Limits", said)
