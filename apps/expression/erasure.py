"""What is erased of matrices and results when a patient withdraws, or a sample is deleted."""

from collections import Counter
from collections.abc import Collection

import msgspec
from django.db.models import Count, F, Q

from apps.analyses.analysis import params_of
from apps.analyses.comparisons.erasure import WITHDRAWN
from apps.analyses.targets import follow_up_of
from apps.analyses.withdrawal.services import STOPPED, Withdrawal
from apps.expression import wording
from apps.expression.datasets import StoredMatrix
from apps.expression.models import Matrix
from apps.expression.params import BayesAbcParams
from apps.expression.results import AgreementResult, BayesAbcResult, BridgeResult
from apps.expression.services import sequels_of
from apps.files import services as files
from apps.files.storage import scratch_file
from apps.jobs.models import Job, Status
from apps.jobs.services import end, set_result


def erase(withdrawal: Withdrawal) -> None:
    erase_columns(withdrawal.patient.project_id, withdrawal.sample_ids)


def erase_columns(project_id: int, sample_ids: Collection[int]) -> None:
    """Blank these samples in the project's matrices, and with them any column whose sample was deleted earlier."""
    from cytocore.expression.storage import copy_without

    staying = Count("profiles", filter=~Q(profiles__sample__in=sample_ids))
    touched = Matrix.objects.filter(project=project_id).annotate(staying=staying).exclude(samples=F("staying"))
    for matrix in Matrix.objects.filter(pk__in=touched.values("pk")).select_for_update(no_key=True):
        stored = StoredMatrix(matrix)
        kept = set(matrix.profiles.exclude(sample__in=sample_ids).values_list("position", flat=True))
        with scratch_file() as path:
            with stored.open() as original, path.open("w+b") as copy:
                copy_without(original, copy, set(range(stored.index.sample_count)) - kept)
            file = files.store(project_id, path)
        Matrix.objects.filter(pk=matrix.pk).update(file=file, samples=len(kept))
        if file.pk != matrix.file_id:
            files.release([matrix.file_id])


def forget_samples(job: Job, result: BayesAbcResult) -> None:
    """Count again, now that `result.samples` has lost some.

    The name and the means of a group that held only withdrawn samples are their own values.
    """
    from apps.expression.relations import relate

    in_groups = Counter(sample.group for sample in result.samples)
    in_clusters = Counter(sample.cluster for sample in result.samples)
    for number, cluster in enumerate(result.clusters):
        cluster.size = in_clusters[number]
    for number, group in enumerate(result.groups):
        group.size = in_groups[number]
        if not group.size:
            _blank_group(result, number)
            _forget_in_sequels(job, {group.name, job.expression_analysis.group_names()[number]})
            if group.known:
                group.name = f"{WITHDRAWN} {number + 1}"
    relate(result, job.snapshot.frozen, params_of(job, BayesAbcParams), follow_up_of(job))
    result.headline = wording.headline(result)
    warnings = [each for each in result.warnings if not each.startswith(wording.SMALL_GROUPS)]
    result.warnings = warnings + wording.small_groups_warning(result)


def _blank_group(result: BayesAbcResult, group: int) -> None:
    pairs = [number for number, pair in enumerate(result.pairs) if group in pair]
    for gene in result.all_genes:
        gene.means[group] = None
        for values in gene.p_deg, gene.cohens_d, gene.p_values, gene.q_values:
            if values:  # a result of 0.1.0 has no tests
                for pair in pairs:
                    values[pair] = None


def _forget_in_sequels(analysis: Job, names: set[str]) -> None:
    for job in sequels_of(analysis).select_for_update(no_key=True):
        if job.is_active:  # it may have read the analysis already
            end(job, Status.FAILED, error=STOPPED)
        if job.status != Status.SUCCEEDED:
            continue
        if job.kind == "bridge_panel":
            set_result(job, _bridge_without(msgspec.convert(job.result, BridgeResult), names))
        else:
            set_result(job, _agreement_without(msgspec.convert(job.result, AgreementResult), names))
        job.save(update_fields=["result"])


def _bridge_without(result: BridgeResult, names: set[str]) -> BridgeResult:
    for gene in [*result.measured, *result.lacking]:
        if names & {gene.higher_in, gene.lower_in}:
            gene.higher_in = gene.lower_in = WITHDRAWN
            gene.p_deg = gene.cohens_d = None
    return result


def _agreement_without(result: AgreementResult, names: set[str]) -> AgreementResult:
    gone = [each for each in result.groups if names & {each.first, each.second}]
    names = names | {each.first for each in gone}  # differences go by the first analysis's names
    result.groups = [each for each in result.groups if each not in gone]
    result.unpaired_groups = [name for name in result.unpaired_groups if name not in names]
    result.differences = [each for each in result.differences if names.isdisjoint(each.groups)]
    return result
