"""The job that measures residual disease."""

from collections import Counter
from dataclasses import asdict, replace
from importlib import import_module
from typing import TYPE_CHECKING

import msgspec

from apps.analyses.analysis import Analysis, params_of
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import Member
from apps.core.wording import plural
from apps.flow.snapshots import FlowEvents
from apps.jobs.artifacts import save_artifact
from apps.jobs.forms import Choices
from apps.jobs.kinds import Stage, Work
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report
from apps.jobs.results import SampleRow
from apps.populations.marrows import MarrowReader
from apps.populations.params import ResidualParams
from apps.populations.residual_results import MeasuredSample, ResidualResult
from apps.populations.residual_samples import VISIT_NAMES, Condition, Course, choose_normals, courses
from cytocore.errors import InputError
from cytocore.progress import counted
from cytocore.residual.dot_plot import DotPlot

if TYPE_CHECKING:
    from cytocore.residual.measuring import Evidence, NormalMarrows

SAMPLES_IN_A_PART = 8
ENOUGH_NORMALS = 9
UNLIKE_NORMAL = "so cells that are unlike normal were measured."


class SampleRoles:
    """The samples of a snapshot in their roles."""

    def __init__(self, frozen: SnapshotContent, params: ResidualParams) -> None:
        events = frozen.events(params.dataset)
        assert isinstance(events, FlowEvents)
        self.events = events
        self.normal = Condition.parse(params.normal, frozen, "normal")
        self.diagnosis = Condition.parse(params.diagnosis, frozen, "diagnosis") if params.diagnosis else None
        self.visit = params.visit or ""
        self.threshold = params.threshold
        self.normals = choose_normals(self.events.members, self.normal)
        self.courses = courses(frozen.members, self.normal, self.diagnosis, self.visit)

    def reader(self) -> MarrowReader:
        from cytocore.residual.normal import MOST_NORMALS

        return MarrowReader(self.events, self.normals[:MOST_NORMALS])


def _roles(job: Job) -> SampleRoles:
    return SampleRoles(job.snapshot.frozen, params_of(job, ResidualParams))


def _learn_normals(work: Work) -> None:
    """Fills the cache, so that the parts that follow do not each do this work."""
    from cytocore.residual.measuring import NormalMarrows

    NormalMarrows(_roles(work.job).reader().normals.samples)


def _split(job: Job) -> list[list[int]]:
    """The numbers of the courses in each part. A patient's samples stay together."""
    parts: list[list[int]] = []
    samples = 0
    for place, course in enumerate(_roles(job).courses):
        if not parts or samples >= SAMPLES_IN_A_PART:
            parts.append([])
            samples = 0
        parts[-1].append(place)
        samples += len(course.samples)
    return parts


def _measure(work: Work) -> list[MeasuredSample]:
    from cytocore.residual.measuring import NormalMarrows

    roles = _roles(work.job)
    reader = roles.reader()
    marrows = NormalMarrows(reader.normals.samples)
    rows = []
    places = work.input_as(list[int])
    for place in counted(places, len(places), work.progress):
        course = roles.courses[place]
        clones = marrows.learn_clones(reader.read(course.diagnosis)) if course.diagnosis else {}
        for member in course.samples:
            evidence = marrows.measure(reader.read(member), clones, roles.threshold)
            rows.append(_row(member, course, roles.visit, evidence, has_clone=bool(clones)))
            plots = msgspec.json.encode(_plots(evidence, reader, marrows))
            save_artifact(work.job, plots_name(member.sample_id), plots, [member.sample_id])
    return rows


def plots_name(sample_id: int) -> str:
    return f"plots of sample {sample_id}.json"


def _row(member: Member, course: Course, visit: str, evidence: "Evidence", *, has_clone: bool) -> MeasuredSample:
    row = MeasuredSample(
        **member.ids,
        visit=member.annotations.get(visit, ""),
        is_diagnosis=member is course.diagnosis,
        **asdict(evidence.result),
    )
    if not has_clone:
        cause = "Nothing stands out in the diagnostic sample" if course.diagnosis else "There is no diagnostic sample"
        row.reason = f"{row.reason} {cause}, {UNLIKE_NORMAL}".strip()
    return row


def _plots(evidence: "Evidence", reader: MarrowReader, marrows: "NormalMarrows") -> list[DotPlot]:
    from cytocore.residual.plotting import PlottedTube

    if evidence.events is None or evidence.counted is None:
        return []
    name = evidence.result.tube
    tube = PlottedTube(reader.normals.panel[name], evidence.events, evidence.counted, marrows.tubes[name].cells)
    markers = tube.telling()[:4]
    pairs = zip(markers[::2], markers[1::2], strict=False)  # the first against the second, the third against the fourth
    return [tube.plot(x, y) for x, y in [tube.overview(), *pairs]]


def _gather(work: Work) -> ResidualResult:
    roles = _roles(work.job)
    samples = [row for part in work.earlier_as(list[MeasuredSample]) for row in part]
    normals = roles.reader().members
    measured = [member for course in roles.courses for member in course.samples]
    warnings = roles.events.doubts([*normals, *measured])
    if len(normals) < ENOUGH_NORMALS:
        warnings.append(f"With only {len(normals)} normal marrows the limits of detection are high. Add more.")
    if roles.diagnosis and any(course.diagnosis is None for course in roles.courses):
        warnings.append(f"Some patients have no diagnostic sample, {UNLIKE_NORMAL}")
    elif not roles.diagnosis:
        warnings.append(f"No diagnostic samples were named, {UNLIKE_NORMAL}")
    return ResidualResult(
        headline=_headline(samples),
        threshold=roles.threshold,
        warnings=warnings,
        samples=samples,
        normals=[SampleRow(**member.ids) for member in normals],
    )


def _headline(samples: list[MeasuredSample]) -> str:
    follow_ups = [row for row in samples if not row.is_diagnosis]
    if not follow_ups:
        return "Only diagnostic samples were measured: the cohort has no follow-ups."
    counts = Counter(row.status for row in follow_ups)
    return (
        f"Residual disease was detected in {counts['detected']:,} of {plural(len(follow_ups), 'follow-up sample')}: "
        f"not detected in {counts['not detected']:,}, and not evaluable in "
        f"{counts['not evaluable']:,}."
    )


class ResidualDisease(Analysis[ResidualParams, ResidualResult]):
    name = "residual_disease"
    place = 3
    title = "Residual disease"
    description = "Measure the leukaemic cells that are left in follow-up samples, each with its limit of detection."
    params = ResidualParams
    result_type = ResidualResult
    reads = ("events",)
    stages = (
        Stage("Learning normal marrow", _learn_normals, weight=2),
        Stage("Measuring", _measure, _split, weight=8),
        Stage("Making the table", _gather, weight=0.1, queue="short"),
    )

    def check(self, frozen: SnapshotContent, params: ResidualParams) -> ResidualParams:
        from cytocore.residual.normal import FEWEST_NORMALS

        roles = SampleRoles(frozen, params)
        if len(roles.normals) < FEWEST_NORMALS:
            raise InputError(
                f"A limit of detection needs the normal marrows of at least {FEWEST_NORMALS} people, and "
                f'"{params.normal}" finds {len(roles.normals)} with files in this cohort.',
                field="normal",
            )
        if not roles.courses:
            raise InputError("Every sample meets this condition, so none is left to measure.", field="normal")
        if roles.diagnosis and not any(course.diagnosis for course in roles.courses):
            raise InputError(f'No sample but the normal marrows meets "{params.diagnosis}".', field="diagnosis")
        if params.visit:
            return replace(params, visit=frozen.annotation(params.visit, field="visit"))
        if roles.diagnosis:
            return replace(params, visit=roles.diagnosis.name)
        return replace(params, visit=_visit_annotation(frozen))

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        return super().choices(frozen) | {"visit": [(name, name) for name in frozen.annotations]}

    def initial(self, frozen: SnapshotContent) -> dict[str, object]:
        from cytocore.targets import is_control

        values = {(name, member.annotations.get(name, "")) for member in frozen.members for name in frozen.categorical}
        controls = sorted(f"{name} = {value}" for name, value in values if value and is_control(value))
        return {"normal": controls[0]} if controls else {}

    def present(self, job: Job) -> Report:
        from apps.populations.reports.residual import residual_report

        return residual_report(job, self.result(job))

    def warm_up(self) -> None:
        for name in ("cytocore.residual.measuring", "cytocore.residual.plotting", "sklearn.cluster"):
            import_module(name)
        import_module("cytocore.gaussians").warm_up()


def _visit_annotation(frozen: SnapshotContent) -> str | None:
    return next((name for name in frozen.annotations if name.casefold() in VISIT_NAMES), None)
