"""Gives each annotation one spelling, one type and one level within its study. No sample's value changes."""

from collections import Counter, defaultdict
from itertools import count

from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps
from django.db.models import Q, QuerySet

from cytocore.names import fold
from cytocore.tables.roles import holds_classes
from cytocore.tables.values import date_readings, standard_number


def unify(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    annotations, samples = apps.get_model("cohorts", "Annotation").objects, apps.get_model("cohorts", "Sample").objects
    for study in apps.get_model("cohorts", "Study").objects.all():
        rows = annotations.filter(Q(sample__study=study) | Q(patient__study=study), project=study.project_id)
        spellings = defaultdict(list)
        for name in rows.order_by().values_list("name", flat=True).distinct():
            spellings[fold(name)].append(name)
        for names in list(spellings.values()):
            for name in _one_spelling(rows.filter(name__in=names), spellings):
                _one_level(rows.filter(name=name), samples.filter(study=study))
                _one_kind(rows.filter(name=name), name)


def _one_spelling(rows: QuerySet, taken: dict[str, list[str]]) -> list[str]:
    """The commonest. A spelling that somewhere contradicts it becomes an annotation of its own. Gives the names."""
    usual, *others = [name for name, _ in Counter(rows.values_list("name", flat=True)).most_common()]
    names = [usual]
    for other in others:
        known = {(row.patient_id, row.sample_id): row.value for row in rows.filter(name=usual)}
        twins = [row for row in rows.filter(name=other) if (row.patient_id, row.sample_id) in known]
        name = usual
        if all(known[row.patient_id, row.sample_id] == row.value for row in twins):
            rows.filter(pk__in=[row.pk for row in twins]).delete()
        else:
            name = next(each for number in count(2) if fold(each := f"{other[:190]} ({number})") not in taken)
            taken[fold(name)] = [name]
            names.append(name)
        rows.filter(name=other).update(name=name)
    return names


def _one_level(rows: QuerySet, samples: QuerySet) -> None:
    """Where both levels are used, a patient's value goes to those of their samples that inherited it."""
    own = set(rows.filter(patient=None).values_list("sample", flat=True))
    shared = {row.patient_id: row for row in rows.filter(sample=None)} if own else {}
    theirs = list(samples.filter(patient__in=shared))
    rows.model.objects.bulk_create(
        (
            rows.model(project_id=row.project_id, sample=sample, name=row.name, kind=row.kind, value=row.value)
            for sample in theirs
            if sample.pk not in own and (row := shared[sample.patient_id])
        ),
        batch_size=5000,
    )
    rows.filter(patient__in={sample.patient_id for sample in theirs}).delete()


def _one_kind(rows: QuerySet, name: str) -> None:
    kinds, values = set(rows.values_list("kind", flat=True)), set(rows.values_list("value", flat=True))
    numbers = {value: standard_number(value) for value in values}
    # One bound among numbers used to make all of a sheet's values text or classes.
    has_bounds = 0 < sum(number.startswith(("<", ">")) for number in numbers.values()) < len(values)
    if all(numbers.values()) and ("number" in kinds or (has_bounds and not holds_classes(name))):
        kind, standard = "number", numbers
    elif "date" in kinds and len(readings := date_readings(values)) == 1:
        kind, standard = "date", readings[0]
    else:
        kind, standard = "category" if "category" in kinds else "text", {}
    rows.exclude(kind=kind).update(kind=kind)
    for before, after in standard.items():
        if before != after:
            rows.filter(value=before).update(value=after)


class Migration(migrations.Migration):
    dependencies = [("cohorts", "0004_percent_annotations")]

    operations = [migrations.RunPython(unify, migrations.RunPython.noop)]
