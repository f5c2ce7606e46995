"""A trained model's life: stored as a draft, approved, retired, exported and imported."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.core.errors import Conflict
from apps.diagnosis.cards import Context
from apps.diagnosis.models import ModelStatus, TrainedModel, TrainingSample
from apps.projects.models import Action, Project, User, require
from cytocore.errors import InputError

if TYPE_CHECKING:
    from cytocore.predictors.base import Predictor

NEXT_STATUSES = {
    "draft": ("approved", "retired"),
    "approved": ("retired",),
    "retired": ("draft",),
}


def describe_model(
    predictor: "Predictor", classes: Sequence[str], origin: Mapping[str, Any], definition: Mapping[str, Any]
) -> dict[str, Any]:
    """The fields of a `TrainedModel` that follow from a fitted predictor."""
    from cytocore.evaluation.interpretation import interpret
    from cytocore.predictors.storage import StoredModel, write_model

    content = write_model(StoredModel(predictor, list(classes), {}))
    card = {
        "classes": list(classes),
        "positive": classes[1] if len(classes) == 2 else None,
        "source": "events" if predictor.needs_.events else "features",
        "tubes": predictor.needs_.tubes,
        "needs": predictor.needs_.names,
        "parameters": {
            name: value for name, value in predictor.get_params(deep=False).items() if name != "preparation"
        },
        "origin": origin,
    }
    return {
        "method": predictor.name,
        "card": card,
        "interpretation": msgspec.to_builtins(interpret(predictor, classes)),
        "definition": definition,
        "content": content,
        "digest": hashlib.sha256(content + msgspec.json.encode(definition, order="sorted")).hexdigest(),
    }


def store_model(*, user: User, project: Project, seen: Mapping[Any, list[str]], **fields: Any) -> TrainedModel:
    """`seen` holds the fingerprints of each training sample, by its id."""
    model = TrainedModel.objects.create(project=project, status_by=user, status_since=timezone.now(), **fields)
    TrainingSample.objects.bulk_create(
        TrainingSample(project=project, model=model, sample_id=sample, fingerprints=own) for sample, own in seen.items()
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
    return model.status == ModelStatus.DRAFT and not model.uses.exists()


def export_model(model: TrainedModel) -> bytes:
    from cytocore.predictors.storage import StoredModel, write_model

    seen = {each for own in model.training_samples.values_list("fingerprints", flat=True) for each in own}
    context = Context(1, model.name, model.notes, model.card["origin"], model.definition, sorted(seen))
    return write_model(StoredModel(model.predictor, model.card["classes"], msgspec.to_builtins(context)))


@transaction.atomic
def import_model(*, user: User, project: Project, file: Any, name: str = "") -> TrainedModel:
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
    if "\0" in "".join([context.name, context.notes, *stored.classes]):
        raise InputError("The model's name, notes or classes hold a null character.", field="file")
    fields = describe_model(stored.predictor, stored.classes, msgspec.to_builtins(context.origin), context.definition)
    seen = {None: context.fingerprints}
    return store_model(user=user, project=project, seen=seen, name=name or context.name, notes=context.notes, **fields)
