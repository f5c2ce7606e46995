"""A trained model, for people: the result of the job that made it, and its card."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from django.urls import reverse

from apps.analyses.models import Snapshot
from apps.diagnosis.models import ModelStatus, TrainedModel
from apps.diagnosis.reports import sentences
from apps.diagnosis.reports.methods import learning_paragraph, settings_in_words
from apps.diagnosis.reports.performance import (
    NUMBER_FORMATS,
    Block,
    cohort_blocks,
    frequencies,
    performance_blocks,
    sample_blocks,
)
from apps.diagnosis.reports.populations import population_blocks, share_blocks
from apps.diagnosis.reports.sentences import Result, count
from apps.jobs.models import Job, Status
from apps.jobs.reports.blocks import Button, Facts, Figure, Link, Report, Table, Text
from apps.projects.models import Action
from cytocore.evaluation import model_figures as figures
from cytocore.predictors.registry import METHODS

MOST_COEFFICIENTS = 30  # on a page; a dense model has hundreds


def training_report(job: Job) -> Report:
    result = job.result
    report = result["validation"]
    model = model_of(job)
    blocks = [*interpretation_blocks(result, report, model), *share_blocks(result["population_shares"])]
    if report:
        blocks += [*performance_blocks(report), *sample_blocks(report)]
    blocks += cohort_blocks(result)
    return Report(job.headline, blocks, result["warnings"], model_buttons(model), learning_paragraph(job, result))


def model_of(job: Job) -> TrainedModel | None:
    """None once it has been deleted."""
    return TrainedModel.objects.defer(*TrainedModel.BULKY).filter(job=job).first()


def model_buttons(model: TrainedModel | None) -> list[Button]:
    if model is None:
        return []
    apply_url = reverse("admin:diagnosis_trainedmodel_apply", args=[model.pk])
    return [
        Button("Open the model", model.get_absolute_url(), primary=True),
        Button("Score samples", apply_url, needs=Action.ANALYSE),
    ]


def model_card(model: TrainedModel) -> Report:
    card, origin = model.card, model.card["origin"]
    facts = origin | card | model.interpretation
    report = model.job.result["validation"] if model.job else None
    blocks: list[Block] = [_summary(model), _validation(origin), *_evaluations(model)]
    if model.notes:
        blocks.append(Text("Notes", model.notes.splitlines()))
    blocks.append(_limits(model))
    blocks += interpretation_blocks(facts, report, model)
    if report:
        blocks += [block for block in performance_blocks(report) if block.key != "score-histograms"]  # type: ignore[union-attr]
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
    return Report(sentences.model(facts, origin["validation"]), blocks, warnings, [], origin["methods"], provenance)


def model_cautions(model: TrainedModel) -> list[str]:
    said = []
    if model.status == ModelStatus.DRAFT:
        said.append("The model is a draft: no manager has approved it.")
    if model.status == ModelStatus.RETIRED:
        said.append(f"The model was retired on {model.status_since:%Y-%m-%d}.")
    if withdrawn := Snapshot.objects.filter(job=model.job_id).values_list("withdrawn", flat=True).first():
        said.append(f"{count(withdrawn, 'sample')} of the model's training cohort withdrew later. Train a new model.")
    return said


def interpretation_blocks(facts: Result, report: Result | None, model: TrainedModel | None) -> Iterator[Block]:
    yield from population_blocks(facts, model)
    summary = report and next(iter(report["methods"].values()))
    if facts["coefficients"]:
        table = _coefficients(facts, summary)
        cut = f"The {figures.MAX_BARS} largest." * (len(facts["coefficients"]) > figures.MAX_BARS)
        yield Figure("weights", "What the model rests on", partial(figures.draw_coefficients, model=facts), table, cut)
        yield table
    if facts["blend"]:
        yield Table(
            "blend",
            "What the model blends",
            ["Part", "Weight"],
            list(facts["blend"].items()),
            number_formats={"": ".0%"},
        )
    if path := facts["path"]:
        steps = zip(
            *(path[key] for key in ("lambdas", "l1_norms", "sizes", "errors", "standard_errors")),
            *path["coefficients"],
            strict=True,
        )
        error = f"Inner-fold {path['criterion']}"
        columns = ["Lambda", "L1 norm", "Features", error, "Standard error", *path["features"]]
        yield Figure(
            "path",
            "Regularisation path",
            partial(figures.draw_path, path=path),
            Table("path", "", columns, list(steps)),
            "The dashed line is the chosen model. The curve below chose it, so its minimum is optimistic.",
            wide=True,
        )
        rows = [[row["size"], row["l1_norm"], row["error"], "; ".join(row["features"])] for row in facts["subsets"]]
        columns = ["Size", "L1 norm", error, "Features, the largest coefficient first"]
        yield Table(
            "subsets",
            "The best subset of each size along the path",
            columns,
            [row for row in rows if row[0]],
            wide=True,
            number_formats=NUMBER_FORMATS,
        )


def _coefficients(facts: Result, summary: Result | None) -> Table:
    rows = facts["coefficients"]
    kind = facts["weight_kind"].title()
    columns = ["Feature", *(rows[0]["by_class"] or [kind])]
    cells = [[row["feature"], *(row["by_class"] or {kind: row["coefficient"]}).values()] for row in rows]
    note = "Per standard deviation of the feature." if kind == "Coefficient" else "Relevances sum to 1."
    if summary:
        shares, is_dense = frequencies(summary, "features")
        columns.append("Share of folds")
        cells = [[*row, shares.get(row[0], 0.0)] for row in cells]
        note += f" The last column says how often a fold's model {'has it in its top ten' if is_dense else 'uses it'}."
    shown: dict[str, Any] = {"most_shown": MOST_COEFFICIENTS, "number_formats": NUMBER_FORMATS}
    return Table("coefficients", f"{kind}s", columns, cells, note, wide=len(columns) > 4, in_summary=True, **shown)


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
            "Patients": sentences.patients(origin),
            "Takes": "Flow-cytometry files" if model.definition else "A feature table",
            **({"Tubes": ", ".join(card["tubes"])} if card["tubes"] else {}),
            "Needs": ", ".join(needs) if 0 < len(needs) <= 25 else count(len(needs), "measurement"),
            **({"Preprocessing": sentences.steps(origin["preprocessing"])} if origin["preprocessing"] else {}),
        },
    )


def _validation(origin: Result) -> Facts:
    found = origin["validation"]
    if found is None:
        return Facts("Validation", {"Cross-validation": "None was run"})
    items = {
        "Design": f"Nested, {count(found['folds'], 'fold')}, {count(found['repeats'], 'repeat')}",
        "AUC": f"{found['auc_roc']:.3f} (95% CI {sentences.interval(found['auc_roc_ci'])})",
        "PR area": f"{found['auc_pr']:.3f}",
        "Errors": f"{round(found['errors'], 1):g} in {origin['sample_count']}",
    }
    shares = {"Sensitivity": "sensitivity", "Specificity": "specificity", "Balanced accuracy": "balanced_accuracy"}
    return Facts(
        "Validation", items | {name: f"{found[key]:.1%}" for name, key in shares.items() if found[key] is not None}
    )


def _evaluations(model: TrainedModel) -> Iterator[Block]:
    tests = model.uses.filter(job__kind="evaluate", job__status=Status.SUCCEEDED).values("job")
    jobs = Job.objects.filter(pk__in=tests).defer("result")
    if rows := [[Link(job.subject, job.get_absolute_url()), job.created, job.headline] for job in jobs]:
        yield Table("evaluations", "Tests on held-out cohorts", ["Cohort", "When", "Result"], rows, wide=True)


def _limits(model: TrainedModel) -> Text:
    card, origin = model.card, model.card["origin"]
    classes = [sentences.named(name) for name in card["classes"]]
    said = [
        f"The model knows only {sentences.joined(classes)}. Any other condition is called as one of these.",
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
