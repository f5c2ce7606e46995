"""The job `compare_groups`."""

from collections.abc import Sequence
from dataclasses import replace

from apps.analyses.analysis import Analysis, params_of
from apps.analyses.comparisons.erasure import WITHDRAWN, forget_groups
from apps.analyses.comparisons.params import PATIENT, ComparisonParams
from apps.analyses.comparisons.reports import comparison_report
from apps.analyses.comparisons.results import ComparisonResult
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DataSet
from apps.analyses.genes import settle_genes, with_genes
from apps.analyses.populations import population_dataset
from apps.analyses.targets import FollowUp, emptied_classes, follow_up_choices, likely_follow_up, likely_label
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


def _compare(work: Work) -> ComparisonResult:
    from apps.analyses.comparisons.groups import compare
    from apps.analyses.comparisons.hazards import compare_hazards

    frozen, params = work.job.snapshot.frozen, params_of(work.job, ComparisonParams)
    dataset = with_genes(frozen.dataset(params.dataset, CompareGroups.reads), params, to_learn=False)
    if params.time:
        return compare_hazards(frozen, dataset, FollowUp.settle(frozen, params), params, work.progress)
    return compare(frozen, dataset, params, work.progress)


class CompareGroups(Analysis[ComparisonParams, ComparisonResult]):
    name = "compare_groups"
    title = "Compare groups"
    description = "Test which populations, marker levels, features or genes differ between groups, or go with survival."
    params = ComparisonParams
    reads = ("events", "features", "expression")
    result_type = ComparisonResult
    stages = [Stage("Comparing the groups", _compare)]

    def check(self, frozen: SnapshotContent, params: ComparisonParams) -> ComparisonParams:
        from apps.analyses.comparisons.planning import plan_follow_up, plan_groups

        dataset = self._dataset(frozen, params.dataset)
        params = replace(settle_genes(dataset, params), dataset=dataset.name, paired=_pairing(frozen, params.paired))
        if not (params.groups or params.time or params.event):
            params = _with_evident_target(frozen, params)
        if not (params.time or params.event):
            plan_groups(frozen, dataset, params)
            return params
        if params.groups:
            raise InputError("Give either groups, or a time with an event.", field="groups")
        follow_up = FollowUp.settle(frozen, params)
        members, _ = plan_follow_up(frozen, dataset, follow_up, params)
        follow_up.target(members)  # refuses a follow-up without events
        return params.following(follow_up)

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        choices = super().choices(frozen)
        datasets = dict.fromkeys(self._dataset(frozen, each.name).name for each in frozen.datasets)
        kinds = frozen.annotations
        pairings = [(name, name) for name in kinds if kinds[name] != AnnotationKind.DATE]
        choices["dataset"] = [(name, name) for name in datasets]
        choices["paired"] = [(PATIENT, "Patient"), *pairings]
        choices["covariates"] = [(name, name) for name in kinds if kinds[name] != AnnotationKind.TEXT]
        return choices | follow_up_choices(frozen)

    def initial(self, frozen: SnapshotContent) -> dict[str, object]:
        return {"groups": _with_evident_target(frozen, ComparisonParams()).groups}

    def forget(self, job: Job, samples: Sequence[SampleIds]) -> None:
        params = params_of(job, ComparisonParams)
        emptied = emptied_classes(job.snapshot.frozen, params.groups, samples)
        if not emptied:
            return
        for parameter, group in ("positive", params.positive), ("reference", params.reference):
            if group and fold(group) in map(fold, emptied):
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

    def _dataset(self, frozen: SnapshotContent, name: str | None) -> DataSet:
        """A cohort's events are compared by its newest saved populations, or else by its gates, if it has either."""
        dataset = frozen.dataset(name, self.reads)
        return population_dataset(frozen, None) if dataset.kind == "events" and not dataset.derived else dataset


def _pairing(frozen: SnapshotContent, name: str | None) -> str | None:
    """A sheet's column of donors became the patients, so its name means them."""
    if not name:
        return None
    if is_about_patient(name) and fold(name) not in map(fold, frozen.annotations):
        return PATIENT
    return frozen.annotation(name, field="paired")


def _with_evident_target(frozen: SnapshotContent, params: ComparisonParams) -> ComparisonParams:
    if label := likely_label(frozen):
        return replace(params, groups=label)
    if follow_up := likely_follow_up(frozen):
        return replace(params, time=follow_up.time, event=follow_up.event)
    draws = [name for name in frozen.categorical if tells_draws_apart(name)]  # such as a stimulation or a visit
    return replace(params, groups=draws[0] if len(draws) == 1 else None)
