"""What a correction of batches changed, for people."""

from collections import Counter, defaultdict
from functools import partial
from statistics import median

from apps.analyses.analysis import params_of
from apps.flow.batches.plan import BatchParams
from apps.flow.batches.results import BatchResult, Told
from apps.flow.models import BatchCorrection
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Facts, Figure, Report, Table
from cytocore.alignment.figures import draw_channels

CHANNELS_DRAWN = 12
BATCHES_DRAWN = 10
LEVELS = ("1%", "10%", "50%", "90%", "99%")


def batch_report(job: Job, result: BatchResult) -> Report:
    params = params_of(job, BatchParams)
    sizes = Counter(sample.batch for sample in result.samples)
    controls = Counter(sample.batch for sample in result.samples if sample.is_control)
    facts = {
        "In use": BatchCorrection.objects.filter(job=job).exists(),
        "Reference batch": result.reference,
        "Measured on": f"The controls: {params.control}" if controls else "Each batch's own samples",
        "Batch recognised before": _told(result.told_before),
        "Batch recognised after": _told(result.told_after),
    }
    report = Report(job.headline, [Facts("Correction", facts)], list(result.warnings), methods=_methods(job, result))
    if result.does_harm:
        report.warnings.append(
            "The correction is not in use: it would make the batches easier to tell. They differ in something else "
            "than gains. Hold the batch out in cross-validation instead."
        )
    elif params.apply and not result.applied:
        report.warnings.append("The correction is not in use: only a manager's job can change the cohort.")
    rows = [[name, size, controls[name]] for name, size in sorted(sizes.items())]
    report.blocks.append(Table("batches", "Batches", [result.batch, "Samples", "Controls"], rows))
    if bars := _bars(result, [name for name, _ in sizes.most_common(BATCHES_DRAWN)]):
        note = (
            "The channels that differed most. Bars reach from 10 to 90% of the events and lines from 1 to 99%, in the "
            "median sample of each batch."
        )
        draw = partial(draw_channels, channels=bars, colours=["0.6", "C0"])
        report.blocks.append(Figure("channels", "Before and after", draw, _quantiles(result), note, wide=True))
    report.blocks += [
        Table(
            "effects",
            "How much of each channel's variance lies between batches",
            ["Channel", "Before", "After"],
            [[each.channel, each.before, each.after] for each in result.channels],
            "Of the samples' quantiles. Batches of different patients always keep some.",
            in_summary=True,
            most_shown=30,
            number_formats={"": ".0%"},
        ),
        Table(
            "corrections",
            "What is done to each channel",
            [result.batch, "Tube", "Channel", "Gain", "Stretch", "Offset"],
            [[c.batch, c.tube, c.channel, c.gain, c.stretch, c.offset] for c in result.corrections],
            "Linear values are multiplied by the gain; transformed ones are then stretched and moved.",
            most_shown=30,
            number_formats={"": ".2f"},
        ),
    ]
    return report


def _told(told: Told | None) -> str:
    if told is None:
        return "Not tested: two batches need three patients each"
    return f"{told.accuracy:.0%} (by chance {told.chance:.0%}; p = {told.p_value:.2g})"


def _bars(result: BatchResult, batches: list[str]) -> dict[str, dict[str, list[float]]]:
    bars: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for channel in (effect.channel for effect in result.channels[:CHANNELS_DRAWN]):
        for batch in sorted(batches):
            samples = [each for each in result.samples if each.batch == batch and channel in each.before]
            if samples:
                bars[channel][f"{batch[:16]} before"] = _medians([sample.before[channel] for sample in samples])
                bars[channel][f"{batch[:16]} after"] = _medians([sample.after[channel] for sample in samples])
    return bars


def _medians(quantiles: list[list[float]]) -> list[float]:
    """At each level, over the samples."""
    return [median(level) for level in zip(*quantiles, strict=True)]


def _quantiles(result: BatchResult) -> Table:
    columns = [f"{level} {when}" for when in ("before", "after") for level in LEVELS]
    return Table(
        "channels",
        "",
        ["Sample", result.batch, "Channel", *columns],
        lambda: (
            [sample.sample, sample.batch, channel, *before, *sample.after[channel]]
            for sample in result.samples
            for channel, before in sample.before.items()
        ),
    )


def _methods(job: Job, result: BatchResult) -> str:
    samples = "control samples" if params_of(job, BatchParams).control else "samples"
    return (
        f"In each tube, a Gaussian mixture was fitted to the {samples} of the reference batch of “{result.batch}”. Up "
        f"to 15 {samples} of every batch were each given the gain, stretch and offset of each channel that maximised "
        "their likelihood in that mixture, with its weights free, and the batch was corrected by the median of these. "
        "No label was used. Batches were recognised by shrinkage LDA on five quantiles of each channel, "
        f"cross-validated by patient. Analyses used Cytoplatform {job.version}."
    )
