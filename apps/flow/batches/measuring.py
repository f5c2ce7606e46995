"""What workers do for `correct_batches`."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from apps.analyses.analysis import params_of
from apps.analyses.datasets import Member
from apps.flow.batches.corrections import Batches
from apps.flow.batches.plan import BatchParams, Plan
from apps.flow.batches.results import SIGNIFICANCE, BatchResult, ChannelCorrection, ChannelEffect, SampleQuantiles, Told
from apps.jobs.kinds import Work
from cytocore.alignment.batches import batch_corrections, share_explained, tell_batches
from cytocore.alignment.corrections import Correction
from cytocore.alignment.landmarks import evenly, shown_quantiles
from cytocore.alignment.reference import FEWEST_EVENTS, MANY_EVENTS
from cytocore.arrays import FloatArray, IntArray
from cytocore.progress import counted
from cytocore.selection import listed
from cytocore.threads import one_blas_thread, thread_map

SAMPLES_OF_A_BATCH = 15  # their median is as good as that of all


class MeasuredTube(msgspec.Struct):
    tube: str
    labels: list[str]
    corrections: dict[str, list[Correction]]  # by batch
    quantiles: dict[str, list[list[float]]]  # by the sample's id: channels × levels
    unmeasured: list[str]  # batches


class Measured(msgspec.Struct):
    result: BatchResult
    batches: Batches


def measure_tube(work: Work) -> MeasuredTube:
    plan = Plan.of(work.job.snapshot.frozen, params_of(work.job, BatchParams))
    name = work.input_as(str)
    members = [member for member in plan.members if name not in plan.flow.missing(member, [name])]
    cohort = plan.flow.load(members, [name])
    tubes = {member.sample_id: sample[name] for member, sample in zip(members, cohort.samples, strict=True)}
    quantiles = list(counted(thread_map(shown_quantiles, tubes.values()), len(tubes), work.progress))
    batches: dict[str, list[FloatArray]] = defaultdict(list)
    for member in filter(plan.is_measured, members):
        of_batch = batches[plan.batch_of(member)]
        events = tubes[member.sample_id].events()
        if events.shape[1] >= FEWEST_EVENTS:
            of_batch.append(events)
    usable = {batch: _spread_over(samples) for batch, samples in batches.items() if samples}
    channels = cohort.panel[name]
    with one_blas_thread():
        scales = [channel.scale for channel in channels]
        corrections = batch_corrections(usable, plan.reference, scales) if plan.reference in usable else {}
    return MeasuredTube(
        name,
        [channel.label for channel in channels],
        corrections,
        {str(sample): own.tolist() for sample, own in zip(tubes, quantiles, strict=True) if np.isfinite(own).all()},
        sorted({plan.batch_of(member) for member in members} - {plan.reference, *corrections}),
    )


def compare_batches(work: Work) -> Measured:
    plan = Plan.of(work.job.snapshot.frozen, params_of(work.job, BatchParams))
    tubes = work.earlier_as(MeasuredTube)
    samples = [_sample(plan, member, tubes) for member in plan.members]
    names = [f"{tube.tube}:{label}" for tube in tubes for label in tube.labels]
    complete = [sample for sample in samples if len(sample.before) == len(names)]
    batches = np.unique([sample.batch for sample in complete], return_inverse=True)[1]
    patients = np.array([plan.patient_numbers[sample.sample_id] for sample in complete])
    told_before = told_after = None
    effects = []
    if complete:
        before = np.array([list(sample.before.values()) for sample in complete])
        after = np.array([list(sample.after.values()) for sample in complete])
        told_before = _tell(before, batches, patients)
        told_after = _tell(after, batches, patients)
        shares = zip(names, share_explained(before, batches), share_explained(after, batches), strict=True)
        effects = [ChannelEffect(channel=name, before=float(was), after=float(now)) for name, was, now in shares]
    result = BatchResult(
        headline=_headline(plan, told_before, told_after),
        batch=plan.annotation,
        reference=plan.reference,
        warnings=_warnings(plan, tubes),
        told_before=told_before,
        told_after=told_after,
        channels=sorted(effects, key=lambda effect: -effect.before),
        corrections=[
            ChannelCorrection(
                batch=batch, tube=tube.tube, channel=label, gain=each.gain, stretch=each.stretch, offset=each.offset
            )
            for tube in tubes
            for batch, own in tube.corrections.items()
            for label, each in zip(tube.labels, own, strict=True)
        ],
        samples=samples,
    )
    return Measured(result, Batches(plan.annotation, plan.reference, plan.flow.steps, _by_batch(tubes)))


def _tell(quantiles: FloatArray, batches: IntArray, patients: IntArray) -> Told | None:
    """`quantiles` are samples × channels × levels."""
    with one_blas_thread():
        told = tell_batches(quantiles.reshape(len(quantiles), -1), batches, patients)
    return msgspec.convert(told, Told | None, from_attributes=True)


def _spread_over(samples: Sequence[FloatArray]) -> list[FloatArray]:
    places = np.linspace(0, len(samples) - 1, min(len(samples), SAMPLES_OF_A_BATCH)).round().astype(int)
    return [evenly(samples[place], MANY_EVENTS) for place in places]


def _sample(plan: Plan, member: Member, tubes: Sequence[MeasuredTube]) -> SampleQuantiles:
    batch = plan.batch_of(member)
    before, after = {}, {}
    for tube in tubes:
        corrections = tube.corrections.get(batch)
        for row, own in enumerate(tube.quantiles.get(str(member.sample_id), ())):
            name = f"{tube.tube}:{tube.labels[row]}"
            before[name] = own
            after[name] = corrections[row](np.array(own)).tolist() if corrections else own
    is_control = bool(plan.control) and plan.is_measured(member)
    return SampleQuantiles(**member.ids, batch=batch, is_control=is_control, before=before, after=after)


def _by_batch(tubes: Sequence[MeasuredTube]) -> dict[str, dict[str, dict[str, object]]]:
    stored: dict[str, dict[str, dict[str, object]]] = defaultdict(dict)
    for tube in tubes:
        for batch, own in tube.corrections.items():
            stored[batch][tube.tube] = dict(zip(tube.labels, msgspec.to_builtins(own), strict=True))
    return stored


def _headline(plan: Plan, before: Told | None, after: Told | None) -> str:
    said = f"The {len(plan.sizes)} batches of “{plan.annotation}” were aligned to the reference batch."
    if before is None or after is None:
        return f"{said} They have too few patients to test whether the batch can still be told."
    verdict = "can still be told" if after.p_value < SIGNIFICANCE else "is now told no better than by chance"
    return (
        f"{said} A patient's batch {verdict}: it is recognised in {after.accuracy:.0%}, against {before.accuracy:.0%} "
        f"before and {after.chance:.0%} by chance."
    )


def _warnings(plan: Plan, tubes: Sequence[MeasuredTube]) -> list[str]:
    warnings = [
        f"Tube {tube.tube} stays uncorrected in {listed(tube.unmeasured)}: there, or in the reference batch, no "
        f"{'control' if plan.control else 'sample'} has it with enough events."
        for tube in tubes
        if tube.unmeasured
    ]
    if without := len(plan.flow.members) - len(plan.members):
        warnings.append(f"{without:,} of the samples have no “{plan.annotation}”, and stay as they were measured.")
    small = sum(size < 3 for size in plan.sizes.values())
    if small and not plan.control:
        warnings.append(
            f"{small} of the batches have under three samples, whose own differences are partly taken for the batch's."
        )
    return warnings
