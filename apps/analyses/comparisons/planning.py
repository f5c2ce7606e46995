"""Which samples a comparison sets against which, and what it adjusts for. Planning loads no measurements."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from apps.analyses.comparisons.params import PATIENT, ComparisonParams
from apps.analyses.comparisons.wording import not_compared
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DataSet, Member
from apps.analyses.populations import PopulationTable
from apps.analyses.targets import FollowUp, typed_values
from cytocore.comparison.batches import balance, names_a_batch
from cytocore.comparison.design import FEWEST_IN_A_GROUP, Covariate, Design, design_groups, without_covariates
from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.selection import listed
from cytocore.targets import MAX_CLASSES, is_control

OTHERS = "the other groups"
_BASELINE = re.compile(r"ref(erence)?|un ?(stim(ulated)?|treated)|baseline|vehicle|dmso|mock|pre|before|wt|wild ?type")


@dataclass(frozen=True)
class Contrast:
    group: str
    against: str
    design: Design
    paired: str | None
    covariates: list[str]


@dataclass
class Plan:
    groups: str  # the annotation
    members: list[Member]  # the rows of each design
    contrasts: list[Contrast] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def plan_groups(frozen: SnapshotContent, dataset: DataSet, params: ComparisonParams) -> Plan:
    """Of several contrasts, one that cannot be made becomes a warning."""
    groups = params.groups
    if not groups:
        names = ", ".join(frozen.categorical) or "none. Import a sheet first"
        raise InputError(f"Name the annotation whose classes to compare. There are: {names}.", field="groups")
    plan = Plan(groups, [member for member in dataset.members if member.annotations.get(groups)])
    patients = defaultdict(set)
    for member in plan.members:
        patients[member.annotations[groups]].add(member.patient_id)
    sides = _sides(sorted(patients), params)
    if len(sides) > 1:
        large = [(group, against) for group, against in sides if len(patients[group]) >= FEWEST_IN_A_GROUP]
        if large and len(large) < len(sides):
            plan.warnings.append("Groups of one patient get no tests of their own.")
        sides = large or sides
    refusals = []
    for group, against in sides:
        try:
            plan.contrasts.append(_contrast(frozen, dataset, plan, params, group, against))
        except InputError as error:
            refusals.append(error)
            plan.warnings.append(f"{not_compared(group)} {error}")
    if not plan.contrasts:
        raise refusals[0]
    plan.warnings = list(dict.fromkeys(plan.warnings))
    return plan


def plan_follow_up(
    frozen: SnapshotContent, dataset: DataSet, follow_up: FollowUp, params: ComparisonParams
) -> tuple[list[Member], dict[int, str]]:
    """The members who can enter a Cox model, and why the others cannot, by sample id."""
    if params.paired:
        raise InputError("A time to an event cannot be paired.", field="paired")
    names = params.covariates or []
    if {follow_up.time, follow_up.event} & set(names):
        raise InputError("The outcome cannot be adjusted for itself.", field="covariates")
    lacking = without_covariates({name: covariate_values(frozen, dataset.members, name) for name in names})
    reasons = {
        member.sample_id: reason
        for row, member in enumerate(dataset.members)
        if (reason := follow_up.lacks(member) or lacking.get(row))
    }
    members = [member for member in dataset.members if member.sample_id not in reasons]
    if not members:
        raise InputError(f"No sample can be used: each {listed(reasons.values(), 3)}.", field="time")
    return members, reasons


def holds_cells(dataset: DataSet) -> bool:
    return dataset.kind == "events" or isinstance(dataset, PopulationTable)


def covariate_values(frozen: SnapshotContent, members: Sequence[Member], name: str) -> Covariate:
    """Numbers and dates are quantities, unless they name batches."""
    if names_a_batch(name):
        return [member.annotations.get(name) for member in members]
    return [float(value) if isinstance(value, int) else value for value in typed_values(frozen, members, name)]


def _sides(classes: list[str], params: ComparisonParams) -> list[tuple[str, str | None]]:
    """Each group to test, with the group that it is set against, or None for all others."""
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f'A comparison takes 2 to {MAX_CLASSES} groups, and "{params.groups}" has {len(classes)} among the '
            "samples with these data. Choose another annotation.",
            field="groups",
        )
    positive = _spelled(params.positive, classes, "positive")
    reference = _spelled(params.reference, classes, "reference")
    if positive and positive == reference:
        raise InputError("A group cannot be compared with itself.", field="reference")
    if positive and len(classes) == 2:
        return [(positive, next(name for name in classes if name != positive))]
    if positive:
        return [(positive, reference)]
    if not reference:
        controls = [name for name in classes if is_control(name) or _BASELINE.fullmatch(name.casefold())]
        if len(controls) == 1:
            reference = controls[0]
        elif len(classes) == 2:
            reference = classes[0]
    return [(name, reference) for name in classes if name != reference]


def _spelled(name: str | None, classes: list[str], parameter: str) -> str | None:
    if not name or name in classes:
        return name or None
    for each in classes:
        if fold(each) == fold(name):
            return each
    raise InputError(f'No sample is in the group "{name}". There are: {listed(classes, 20)}.', field=parameter)


def _contrast(
    frozen: SnapshotContent, dataset: DataSet, plan: Plan, params: ComparisonParams, group: str, against: str | None
) -> Contrast:
    members, paired = plan.members, params.paired
    labels = [member.annotations[plan.groups] for member in members]
    sides = [label == group if against is None or label in (group, against) else None for label in labels]
    patients = [member.patient_id for member in members]
    pairs: Sequence[Hashable | None] | None = None
    if paired:
        pairs = [each.annotations.get(paired) for each in members] if paired in frozen.annotations else patients
    covariates = {name: covariate_values(frozen, members, name) for name in params.covariates or []}
    design = design_groups(sides, patients, pairs, covariates)

    uneven = _uneven_batches(frozen, dataset, members, design, plan.groups)
    uneven = {name: batches for name, batches in uneven.items() if name not in covariates and name != paired}
    if uneven:
        spread = f"The groups are spread unevenly over {listed(uneven)}"
        if params.adjust_batches:
            covariates |= {name: [batch or "" for batch in batches] for name, batches in uneven.items()}
            design = design_groups(sides, patients, pairs, covariates)
            plan.warnings.append(f"{spread}, so the tests adjust for that.")
        else:
            plan.warnings.append(f"{spread}, and the tests do not adjust for that. A finding may be a batch effect.")
    return Contrast(group, against or OTHERS, design, PATIENT if design.paired_by_patient else paired, list(covariates))


def _uneven_batches(
    frozen: SnapshotContent, dataset: DataSet, members: Sequence[Member], design: Design, groups: str
) -> dict[str, list[str | None]]:
    """Each sample's batch, for the kinds of batch that go with the groups. Batches that are the groups are refused."""
    if names_a_batch(groups):  # the batches themselves are the question
        return {}
    names = filter(names_a_batch, frozen.annotations)
    kinds = {name: [member.annotations.get(name) for member in members] for name in names}
    if holds_cells(dataset):
        kinds["the files' instrument"] = list(map(frozen.dataset(None, ["events"]).instrument, members))
    uneven = {}
    for name, batches in kinds.items():
        found = balance(design, batches)
        if found == "confounded":
            raise InputError(
                f'"{groups}" is confounded with {name}: no batch holds both groups, so a difference between the groups '
                "cannot be told from one between the batches. Measure samples of both groups in the same batch.",
                field="groups",
            )
        if found == "uneven":
            uneven[name] = batches
    return uneven
