"""Jobs that start from a finished analysis: its comparison with another, and its bridge to a flow panel."""

from dataclasses import replace

from apps.analyses.analysis import Analysis, ParamsType, params_of
from apps.analyses.content import SnapshotContent
from apps.expression.datasets import frozen_matrices
from apps.expression.params import BUILT_IN_PANEL, FINISHED, BridgeParams, CompareParams, SequelParams
from apps.expression.results import AgreementResult, BridgeResult
from apps.flow.models import Channel, Panel
from apps.jobs.forms import Choices
from apps.jobs.kinds import JobKind, ResultType, Stage, Work, kind_of
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Link, Report
from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.panels.dream6 import DREAM6
from cytocore.panels.names import Kind

AS_TYPED = "as typed"


class AnalysisSequel(Analysis[ParamsType, ResultType]):
    reads = ("expression",)

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        analyses = [(each.pk, str(each)) for each in FINISHED.filter(project=frozen.project_id)[:200]]
        return super().choices(frozen) | {"analysis": analyses, "other": analyses}

    def initial(self, frozen: SnapshotContent) -> dict[str, object]:
        matrices = [matrix["id"] for matrix in frozen_matrices(frozen)]
        analyses = FINISHED.filter(project=frozen.project_id).values_list("pk", flat=True)
        own = analyses.filter(matrix__in=matrices).first()
        return {"analysis": own, "other": analyses.exclude(matrix__in=matrices).first()}

    def cautions(self, job: Job) -> list[str]:
        """It rests on its analyses' snapshots, not on its own."""
        analyses = Job.objects.filter(pk__in=params_of(job, SequelParams).analyses).defer("result")
        return [f"Analysis {each.pk}: {caution}" for each in analyses for caution in kind_of(each).cautions(each)]

    def provenance(self, job: Job) -> dict[str, str]:
        analyses = FINISHED.filter(pk__in=params_of(job, SequelParams).analyses).order_by("pk")
        links = {f"Analysis {each.pk}": Link(each.job, each.job.get_absolute_url()) for each in analyses}
        return {**links, **JobKind.provenance(self, job)}


def _compare(work: Work) -> AgreementResult:
    from apps.expression.sequels import agreement

    params = params_of(work.job, CompareParams)
    return agreement(FINISHED.get(pk=params.analysis), FINISHED.get(pk=params.other))


class CompareAnalyses(AnalysisSequel[CompareParams, AgreementResult]):
    name = "compare_analyses"
    title = "Compare two analyses"
    description = "Find the genes on which two expression analyses, as of two platforms, agree or conflict."
    params = CompareParams
    result_type = AgreementResult
    stages = [Stage("Comparing", _compare, queue="short")]

    def check(self, frozen: SnapshotContent, params: CompareParams) -> CompareParams:
        if params.analysis == params.other:
            raise InputError("Choose two different analyses.", field="other")
        return params

    def present(self, job: Job) -> Report:
        from apps.expression.reports.agreement import agreement_report

        return agreement_report(job.project_id, self.result(job))


def _bridge(work: Work) -> BridgeResult:
    from apps.expression.sequels import bridge

    params = params_of(work.job, BridgeParams)
    assert params.panel and params.channels  # `check` settles both
    return bridge(FINISHED.get(pk=params.analysis), params.panel, params.channels)


class BridgePanel(AnalysisSequel[BridgeParams, BridgeResult]):
    name = "bridge_panel"
    title = "Check a flow panel"
    description = "See which of an analysis's selected genes a flow panel measures, and which antibodies it lacks."
    params = BridgeParams
    result_type = BridgeResult
    stages = [Stage("Matching markers", _bridge, queue="short")]

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        return super().choices(frozen) | {"panel": [(name, name) for name in _panel_names(frozen)]}

    def check(self, frozen: SnapshotContent, params: BridgeParams) -> BridgeParams:
        """The panel's markers go into the parameters, so that editing it later changes no result."""
        if params.channels:
            is_typed = not all(":" in channel for channel in params.channels)  # a stored panel's all name their tube
            names_a_stored_panel = fold(params.panel or "") in map(fold, _panel_names(frozen))
            if not params.panel or (is_typed and names_a_stored_panel):
                return replace(params, panel=AS_TYPED)
            return params
        if not params.panel:
            raise InputError("Choose a panel, or type its markers.", field="panel")
        if panel := Panel.objects.filter(project=frozen.project_id, name__iexact=params.panel).first():
            stained = Channel.objects.filter(panel_tube__panel=panel, panel_tube__set_aside=False, kind=Kind.MARKER)
            name = panel.name
            markers = list(stained.values_list("panel_tube__name", "marker"))
        elif params.panel.upper() == BUILT_IN_PANEL:
            channels = [(tube.name, channel) for tube in DREAM6 if not tube.set_aside for channel in tube.channels]
            name = BUILT_IN_PANEL
            markers = [(tube, each.marker) for tube, each in channels if each.kind is Kind.MARKER]
        else:
            known = ", ".join(_panel_names(frozen))
            raise InputError(f'There is no panel "{params.panel}". There are: {known}.', field="panel")
        if not markers:
            raise InputError(f'The panel "{name}" names no markers. Name them on its page first.', field="panel")
        return replace(params, panel=name, channels=list(dict.fromkeys(f"{tube}:{each}" for tube, each in markers)))

    def present(self, job: Job) -> Report:
        from apps.expression.reports.bridge import bridge_report

        return bridge_report(job.project_id, self.result(job))


def _panel_names(frozen: SnapshotContent) -> list[str]:
    stored = Panel.objects.filter(project=frozen.project_id).values_list("name", flat=True)
    return list(dict.fromkeys([*stored, BUILT_IN_PANEL]))
