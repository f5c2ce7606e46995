"""The job `compare_groups`."""

from collections.abc import Sequence
from typing import Any

import msgspec
from rest_framework import serializers

from apps.analyses.analysis import Analysis, AnalysisParams, AnnotationField
from apps.analyses.comparisons.erasure import WITHDRAWN, forget_groups
from apps.analyses.comparisons.reports import comparison_report
from apps.analyses.comparisons.results import ComparisonResult
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DataSet
from apps.analyses.genes import ADVANCED, GeneParams, settle_genes, with_genes
from apps.analyses.populations import population_dataset
from apps.analyses.targets import FollowUp, FollowUpParams, emptied_classes, follow_up_choices, likely_target
from apps.cohorts.models import AnnotationKind
from apps.jobs.forms import Choices
from apps.jobs.kinds import Stage, Work
from apps.jobs.models import Job, Status
from apps.jobs.reports.blocks import Report
from apps.jobs.results import SampleIds
from apps.jobs.services import set_result
from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.tables.roles import is_about_patient, tells_draws_apart

MOST_COVARIATES = 20


def _optional(placeholder: str) -> dict[str, Any]:
    return {"default": None, "allow_null": True, "style": {"placeholder": placeholder}}


class PairingField(serializers.CharField):
    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, bool):
            return "patient" if data else None
        return super().to_internal_value(data)

    def run_validators(self, value: str | None) -> None:
        if value is not None:
            super().run_validators(value)


class ComparisonParams(AnalysisParams, GeneParams, FollowUpParams):
    groups = AnnotationField(help_text="The annotation whose classes are compared.", **_optional("Automatic"))
    positive = serializers.CharField(
        label="Group to test",
        help_text="An effect is this group less the others. By default, each group that is not named like a control.",
        **_optional("Automatic"),
    )
    paired = PairingField(
        label="Paired by",
        help_text='"patient", or an annotation that is the same for matched samples, such as the donor.',
        **_optional("Patient, if patients are in both groups"),
    )
    covariates = serializers.ListField(
        child=AnnotationField(),
        default=None,
        allow_null=True,
        max_length=MOST_COVARIATES,
        label="Adjust for",
        help_text="Annotations such as age, sex or batch.",
    )
    reference = serializers.CharField(
        default=None,
        allow_null=True,
        label="Group to compare with",
        help_text="Of more than two groups. By default, all the others; without a group to test, the control.",
        style=ADVANCED,
    )
    adjust_batches = serializers.BooleanField(
        default=True,
        label="Adjust for uneven batches",
        help_text="For each batch, site or instrument over which the groups are spread unevenly.",
        style=ADVANCED,
    )
    seed = serializers.IntegerField(
        default=0, min_value=0, max_value=2**31 - 1, help_text="For finding populations.", style=ADVANCED
    )

    def get_fields(self) -> dict[str, serializers.Field]:
        fields = super().get_fields()
        return {name: fields[name] for name in ("dataset", "groups", "positive", "paired", "covariates")} | fields


def _compare(work: Work) -> ComparisonResult:
    from apps.analyses.comparisons.groups import compare
    from apps.analyses.comparisons.hazards import compare_hazards
    from apps.analyses.comparisons.planning import ComparisonSettings

    frozen, params = work.job.snapshot.frozen, work.job.params
    settings = msgspec.convert(params, ComparisonSettings)
    dataset = with_genes(CompareGroups().dataset(work.job), params, to_learn=False)
    if params["time"]:
        return compare_hazards(frozen, dataset, FollowUp.settle(frozen, params), settings, work.progress)
    return compare(frozen, dataset, settings, work.progress)


class CompareGroups(Analysis[ComparisonResult]):
    name = "compare_groups"
    title = "Compare groups"
    description = "Test which populations, marker levels, features or genes differ between groups, or go with survival."
    params = ComparisonParams
    reads = ("events", "features", "expression")
    result_type = ComparisonResult
    stages = [Stage("Comparing the groups", _compare)]

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        from apps.analyses.comparisons.planning import ComparisonSettings, plan_follow_up, plan_groups

        dataset = self._dataset(frozen, params["dataset"])
        params = settle_genes(dataset, params) | {"dataset": dataset.name, "paired": _pairing(frozen, params["paired"])}
        if not (params["groups"] or params["time"] or params["event"]):
            params |= _evident_target(frozen)
        settings = msgspec.convert(params, ComparisonSettings)
        if params["time"] or params["event"]:
            if settings.groups:
                raise InputError("Give either groups, or a time with an event.", field="groups")
            follow_up = FollowUp.settle(frozen, params)
            members, _ = plan_follow_up(frozen, dataset, follow_up, settings)
            follow_up.target(members)  # refuses a follow-up without events
            return params | follow_up.params
        plan_groups(frozen, dataset, settings)
        return params

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        choices = super().choices(frozen)
        datasets = dict.fromkeys(self._dataset(frozen, each.name).name for each in frozen.datasets)
        kinds = frozen.annotations
        pairings = [(name, name) for name in kinds if kinds[name] != AnnotationKind.DATE]
        choices["dataset"] = [(name, name) for name in datasets]
        choices["paired"] = [("patient", "Patient"), *pairings]
        choices["covariates"] = [(name, name) for name in kinds if kinds[name] != AnnotationKind.TEXT]
        return choices | follow_up_choices(frozen)

    def initial(self, frozen: SnapshotContent) -> dict[str, object]:
        return {"groups": _evident_target(frozen).get("groups")}

    def forget(self, job: Job, samples: Sequence[SampleIds]) -> None:
        emptied = emptied_classes(job.snapshot.frozen, job.params["groups"], samples)
        if not emptied:
            return
        for parameter in ("positive", "reference"):
            if fold(job.params[parameter] or "") in map(fold, emptied):
                job.params[parameter] = WITHDRAWN
        if job.status == Status.SUCCEEDED:
            result = self.result(job)
            forget_groups(result, emptied)
            set_result(job, result)

    def present(self, job: Job) -> Report:
        return comparison_report(self.result(job))

    def warm_up(self) -> None:
        import apps.analyses.comparisons.groups
        import apps.analyses.comparisons.hazards  # noqa: F401

    def _dataset(self, frozen: SnapshotContent, name: str) -> DataSet:
        """A cohort's events are compared by its newest saved populations, or else by its gates, if it has either."""
        dataset = frozen.dataset(name, self.reads)
        return population_dataset(frozen, None) if dataset.kind == "events" and not dataset.derived else dataset


def _pairing(frozen: SnapshotContent, name: str | None) -> str | None:
    """A sheet's column of donors became the patients, so its name means them."""
    if not name:
        return None
    if is_about_patient(name) and fold(name) not in map(fold, frozen.annotations):
        return "patient"
    return frozen.annotation(name, field="paired")


def _evident_target(frozen: SnapshotContent) -> dict[str, str | None]:
    target = likely_target(frozen)
    if "time" in target:
        return dict(target)
    draws = [name for name in frozen.categorical if tells_draws_apart(name)]  # such as a stimulation or a visit
    return {"groups": target.get("label") or (draws[0] if len(draws) == 1 else None)}
