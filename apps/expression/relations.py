"""An analysis's groups against what else is known of the samples. A withdrawal works these out anew."""

import numpy as np

from apps.analyses.content import MAX_CLASSES, SnapshotContent
from apps.analyses.targets import FollowUp
from apps.expression.params import BayesAbcParams
from apps.expression.results import BayesAbcResult, CrossTable, GroupSurvival
from cytocore.errors import InputError
from cytocore.expression.cross_tables import contingency, cramers_v
from cytocore.expression.survival import survival_by_group
from cytocore.tables.roles import is_label


def relate(result: BayesAbcResult, frozen: SnapshotContent, params: BayesAbcParams, follow_up: FollowUp | None) -> None:
    result.cross_tables = _cross_tables(result, frozen, params)
    result.survival = _survival(result, frozen, follow_up) if follow_up else None


def _survival(result: BayesAbcResult, frozen: SnapshotContent, follow_up: FollowUp) -> GroupSurvival | None:
    groups = {sample.sample_id: sample.group for sample in result.samples}
    members = [member for member in frozen.members if member.sample_id in groups and not follow_up.lacks(member)]
    try:
        survival = follow_up.target(members)
    except InputError:  # nobody among them had the event
        return None
    numbers = np.array([groups[member.sample_id] for member in members])
    curves, p_value = survival_by_group(survival, numbers, [group.name for group in result.groups])
    if not curves:
        return None
    return GroupSurvival(
        time=follow_up.time_label, groups=list(curves), curves=list(curves.values()), logrank_p=p_value
    )


def _cross_tables(result: BayesAbcResult, frozen: SnapshotContent, params: BayesAbcParams) -> list[CrossTable]:
    """The subgroups against each annotation: those asked for, or else diagnoses, then by their association."""
    annotations = {member.sample_id: member.annotations for member in frozen.members}
    samples = [sample for sample in result.samples if sample.cluster is not None]
    clusters = np.array([sample.cluster for sample in samples], dtype=int)
    asked = params.annotations or []
    most_classes = min(MAX_CLASSES, len(samples) / 2)
    tables = []
    for name in dict.fromkeys([*asked, *frozen.categorical]):
        values = np.array([annotations[sample.sample_id].get(name, "") for sample in samples], dtype=str)
        given = values != ""
        classes, codes = np.unique(values[given], return_inverse=True)
        is_worth_a_table = len(classes) > 0 if name in asked else 2 <= len(classes) <= most_classes
        if is_worth_a_table:
            counts = contingency(clusters[given], codes, len(result.clusters))
            association = cramers_v(counts)
            tables.append(
                CrossTable(name, classes.tolist(), counts.tolist(), None if np.isnan(association) else association)
            )
    first = asked or [params.groups or ""]
    return sorted(
        tables, key=lambda each: (each.annotation not in first, not is_label(each.annotation), -(each.cramers_v or 0))
    )
