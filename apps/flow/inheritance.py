"""A cohort that is made of another's samples starts with that one's panel, recipe and gates."""

from django.db.models import Count, Q

from apps.cohorts.models import Cohort
from apps.flow.models import AdjustedGate, Setup, Tube


def on_samples_added(*, instance: object, action: str, **_: object) -> None:
    if action == "post_add" and isinstance(instance, Cohort):
        inherit_setup(instance)


def inherit_setup(cohort: Cohort) -> None:
    own = Setup.objects.filter(cohort=cohort).first()
    if own and not own.inherited:
        return
    tubes = Tube.objects.filter(sample__cohorts=cohort).order_by()
    source = _smallest_holding(cohort)
    if source is None:
        if own and tubes.values("recipe").distinct().count() > 1:  # it now joins cohorts, and a manager must choose
            own.delete()
            AdjustedGate.objects.filter(cohort=cohort).delete()
        return
    own = own or Setup.objects.create(
        project_id=cohort.project_id,
        cohort=cohort,
        panel_id=source.panel_id,
        recipe_id=source.recipe_id,
        inherited=True,
    )
    if own.recipe_id == source.recipe_id:
        copies = (
            AdjustedGate(
                project_id=row.project_id, cohort=cohort, tube_id=row.tube_id, name=row.name, content=row.content
            )
            for row in AdjustedGate.objects.filter(cohort=source.cohort_id, tube__in=tubes)
        )
        AdjustedGate.objects.bulk_create(copies, batch_size=200, ignore_conflicts=True)


def _smallest_holding(cohort: Cohort) -> Setup | None:
    """The setup of the smallest other cohort that has all of this one's samples with tubes."""
    samples = Tube.objects.filter(sample__cohorts=cohort).order_by().values("sample").distinct()
    if not (wanted := samples.count()):
        return None
    others = Setup.objects.filter(project=cohort.project_id).exclude(cohort=cohort)
    counted = others.annotate(
        size=Count("cohort__samples"), shared=Count("cohort__samples", filter=Q(cohort__samples__in=samples))
    )
    return counted.filter(shared=wanted).order_by("inherited", "size", "-recipe_id").first()
