"""A trained model's life: stored as a draft, approved, retired, exported and imported."""

import hashlib
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.core.errors import Conflict
from apps.diagnosis.cards import AlignmentFacts, Card, Context, Origin, Profile, Tested
from apps.diagnosis.changes import training_changes
from apps.diagnosis.models import Evaluation, ModelStatus, TrainedModel, TrainingSample
from apps.jobs.models import Job
from apps.projects.models import Action, Project, User, require
from cytocore.errors import InputError
from cytocore.evaluation.model_results import Interpretation

if TYPE_CHECKING:
    from cytocore.predictors.base import Predictor

NEXT_STATUSES = {
    "draft": ("approved", "retired"),
    "approved": ("retired",),
    "retired": ("draft",),
}


class Seen(msgspec.Struct):
    """What recognises a training sample. An imported model has one for all, with no id."""

    sample_id: int | None
    fingerprints: list[str]
    stamps: list[str] = []


class NewModel(msgspec.Struct, kw_only=True):
    name: str
    method: str
    card: Card
    interpretation: Interpretation
    definition: dict[str, object]
    profile: Profile
    content: bytes
    seen: list[Seen]


def describe_model(
    predictor: "Predictor",
    classes: Sequence[str],
    *,
    name: str,
    origin: Origin,
    definition: dict[str, object],
    profile: Profile,
    seen: list[Seen],
) -> NewModel:
    from cytocore.alignment.step import Alignment
    from cytocore.evaluation.interpretation import interpret
    from cytocore.predictors.storage import StoredModel, write_model

    alignments = (step for step in predictor.steps_ if isinstance(step, Alignment))
    card = Card(
        classes=list(classes),
        positive=classes[1] if len(classes) == 2 else None,
        source="events" if predictor.needs_.events else "features",
        tubes=predictor.needs_.tubes,
        needs=predictor.needs_.names,
        parameters={"seed": predictor.seed, **predictor.params},
        origin=origin,
        threshold=predictor.shown_threshold,
        alignment=next((AlignmentFacts(step.agreement, step.is_safe) for step in alignments), None),
    )
    return NewModel(
        name=name[:200],
        method=predictor.name,
        card=card,
        interpretation=interpret(predictor, classes),
        definition=definition,
        profile=profile,
        content=write_model(StoredModel(predictor, list(classes), {})),
        seen=seen,
    )


def store_model(
    *, user: User, project: Project, new: NewModel, job: Job | None = None, parent: int | None = None, notes: str = ""
) -> TrainedModel:
    model = TrainedModel.objects.create(
        project=project,
        job=job,
        parent_id=parent,
        name=new.name,
        notes=notes,
        status_by=user,
        status_since=timezone.now(),
        method=new.method,
        card=msgspec.to_builtins(new.card),
        interpretation=msgspec.to_builtins(new.interpretation),
        definition=new.definition,
        profile=msgspec.to_builtins(new.profile),
        content=new.content,
        digest=hashlib.sha256(new.content + msgspec.json.encode(new.definition, order="sorted")).hexdigest(),
    )
    TrainingSample.objects.bulk_create(
        TrainingSample(project=project, model=model, **msgspec.structs.asdict(each)) for each in new.seen
    )
    return model


@transaction.atomic
def set_status(*, user: User, model: TrainedModel, status: str) -> None:
    require(user, Action.CURATE, model.project_id)
    model.refresh_from_db(fields=["status"], from_queryset=TrainedModel.objects.select_for_update(no_key=True))
    if status == model.status:
        return
    if status not in NEXT_STATUSES[model.status]:
        allowed = " or ".join(NEXT_STATUSES[model.status])
        raise InputError(f"This model is {model.status}, and can only become {allowed}.", field="status")
    model.status, model.status_by, model.status_since = status, user, timezone.now()
    model.save(update_fields=["status", "status_by", "status_since"])


def delete_model(*, user: User, model: TrainedModel) -> None:
    require(user, Action.CURATE, model.project_id)
    if not can_delete(model):
        raise Conflict("Only a draft that no job has used can be deleted. Retire this model instead.")
    model.delete()


def can_delete(model: TrainedModel) -> bool:
    return model.status == ModelStatus.DRAFT and not model.uses.exists() and not model.versions.exists()


def export_model(model: TrainedModel) -> bytes:
    from cytocore.predictors.storage import StoredModel, write_model

    changes = training_changes(model)
    context = Context(
        version=2,
        name=model.name,
        notes=model.notes,
        origin=msgspec.structs.replace(model.facts.origin, withdrawn=changes.withdrawn, corrected=changes.corrected),
        definition=model.definition,
        fingerprints=sorted(
            {each for own in model.training_samples.values_list("fingerprints", flat=True) for each in own}
        ),
        profile=model.training_profile,
        evaluations=[Tested(row.cohort, row.date, row.outcome, row.headline) for row in model.evaluations.all()],  # type: ignore[arg-type]
    )
    return write_model(StoredModel(model.predictor, model.facts.classes, msgspec.to_builtins(context)))


@transaction.atomic
def import_model(*, user: User, project: Project, file: IO[bytes], name: str = "") -> TrainedModel:
    """As a draft: approval is each installation's own decision."""
    from cytocore.predictors.storage import MAX_BYTES, read_model

    require(user, Action.ANALYSE, project.pk)
    try:
        stored = read_model(file.read(MAX_BYTES + 1))
        context = msgspec.convert(stored.context, Context)
    except InputError as error:
        raise InputError(str(error), field="file") from None
    except msgspec.ValidationError as error:
        raise InputError(f"This is not a model as Cytoplatform exports them: {error}.", field="file") from None
    texts = [context.name, context.notes, *stored.classes]
    if "\0" in "".join([*texts, *(each.cohort + each.headline for each in context.evaluations)]):
        raise InputError("The model's name, notes, classes or evaluations hold a null character.", field="file")
    new = describe_model(
        stored.predictor,
        stored.classes,
        name=name or context.name,
        origin=context.origin,
        definition=context.definition,
        profile=context.profile,
        seen=[Seen(None, context.fingerprints)],
    )
    model = store_model(user=user, project=project, new=new, notes=context.notes)
    Evaluation.objects.bulk_create(
        Evaluation(project=project, model=model, **msgspec.structs.asdict(each)) for each in context.evaluations[::-1]
    )
    return model
