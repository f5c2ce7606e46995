"""The job that turns each sample's tubes into one row of a table of features."""

from collections.abc import Sequence
from math import isfinite

from rest_framework import serializers

from apps.analyses.analysis import Analysis, params_of
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DataSet, Member
from apps.analyses.genes import GeneParams, settle_genes, with_genes
from apps.analyses.params import AnalysisParams
from apps.flow.snapshots import FlowEvents
from apps.jobs.kinds import Stage, Work
from apps.jobs.models import Job
from apps.jobs.params import asked
from apps.jobs.reports.blocks import Facts, Report, Table
from apps.jobs.results import Result, SampleRow
from cytocore.errors import InputError

SAMPLES_IN_A_PART = 100
IN_WORDS = {
    "means": "mean",
    "means_and_sds": "mean and standard deviation",
    "moments": "mean, standard deviation, skewness, excess kurtosis, median and interquartile range",
}


class FeatureParams(AnalysisParams):
    features: str = asked(
        serializers.ChoiceField(
            [("means", "Means"), ("means_and_sds", "Means and SDs"), ("moments", "Six moments and quantiles")],
            default="means",
            help_text="The statistics of each channel in each tube.",
        )
    )


class SampleFeatures(SampleRow, kw_only=True):
    values: dict[str, float | None]


class FeatureResult(Result, kw_only=True):
    warnings: list[str]
    features: list[str]
    set_aside: list[str]  # the features of tubes that analyses do not use
    samples: list[SampleFeatures]


def _source(job: Job) -> DataSet:
    source = job.snapshot.frozen.dataset(params_of(job, FeatureParams).dataset, ExtractFeatures.reads)
    genes = settle_genes(source, GeneParams(cd_genes=source.kind == "expression"))
    return with_genes(source, genes, to_learn=False)


def _split(job: Job) -> list[int]:
    return list(range(0, job.snapshot.size, SAMPLES_IN_A_PART))


def _describe(work: Work) -> list[SampleFeatures]:
    """Each sample's values by name. What a sample lacks is left out, never imputed."""
    from cytocore.measurements import SampleError
    from cytocore.progress import portion
    from cytocore.statistics.tables import feature_table

    source = _source(work.job)
    params = params_of(work.job, FeatureParams)
    first = work.input_as(int)
    members = source.members[first : first + SAMPLES_IN_A_PART]
    values: dict[int, dict[str, float | None]] = {member.sample_id: {} for member in members}
    batches: list[tuple[list[str] | None, Sequence[Member]]] = [(None, members)] if members else []
    if isinstance(source, FlowEvents):
        source = source.with_set_aside()
        batches = [([tube], alike) for tube in source.tubes for alike in source.alike_in(tube, members)]
    for done, (tubes, batch) in enumerate(batches):
        progress = portion(work.progress, done / len(batches), (done + 1) / len(batches))
        try:
            table = feature_table(source.load(batch, tubes), params.features, progress)
        except SampleError as error:
            raise InputError(f"Sample {batch[error.row].sample} {error.problem}") from None
        for member, row in zip(batch, table.values.tolist(), strict=True):
            values[member.sample_id].update(
                zip(table.names, (each if isfinite(each) else None for each in row), strict=True)
            )
    return [SampleFeatures(**member.ids, values=values[member.sample_id]) for member in members]


def _gather(work: Work) -> FeatureResult:
    source = _source(work.job)
    rows = [row for part in work.earlier_as(list[SampleFeatures]) for row in part]
    names = list(dict.fromkeys(name for row in rows for name in row.values))
    set_aside: list[str] = []
    if isinstance(source, FlowEvents):
        order = [
            f"{name}:{each.label}" for name, tube in source.with_set_aside().tubes.items() for each in tube.features
        ]
        places = {name: place for place, name in enumerate(order)}
        names.sort(key=lambda name: places[_channel_of(name)])
        set_aside = [name for name in names if name.partition(":")[0] not in source.tubes]
    features = [name for name in names if name not in set_aside]
    if not names:
        raise InputError("No file of this cohort fits its panel. Choose the files' own panel on the cohort's page.")
    return FeatureResult(
        headline=f"{len(features):,} features describe {len(rows):,} samples.",
        warnings=source.doubts(source.members),
        features=features,
        set_aside=set_aside,
        samples=rows,
    )


def _channel_of(feature: str) -> str:
    """`T4:CD16-PC5`, without the statistic that may follow it."""
    tube, label, *_ = feature.split(":")
    return f"{tube}:{label}"


class ExtractFeatures(Analysis[FeatureParams, FeatureResult]):
    name = "extract_features"
    place = 2
    title = "Extract features"
    description = "A table of each sample's statistics in each tube and channel, or of its CD genes, to download."
    reads = ("events", "features", "expression")
    params = FeatureParams
    result_type = FeatureResult
    stages = (Stage("Describing tubes", _describe, _split, weight=9), Stage("Making the table", _gather, queue="short"))

    def check(self, frozen: SnapshotContent, params: FeatureParams) -> FeatureParams:
        frozen.dataset(params.dataset, self.reads).definition()  # refuses tubes whose recipes differ
        return params

    def present(self, job: Job) -> Report:
        result = self.result(job)
        params = params_of(job, FeatureParams)
        names, set_aside, rows = result.features, result.set_aside, result.samples
        incomplete = sum(any(row.values.get(name) is None for name in names) for row in rows)
        lacking = f"{incomplete:,} of {len(rows):,} samples lack a tube or a channel. Their cells are empty."
        warnings = [lacking, *result.warnings] if incomplete else result.warnings
        report = Report(job.headline, [self._table(job, rows, "features", "Features", names)], warnings)
        if set_aside:
            report.blocks.append(self._table(job, rows, "set-aside", "Tubes that are set aside", set_aside))
        if isinstance(source := job.snapshot.frozen.dataset(params.dataset, self.reads), FlowEvents):
            steps = "; ".join(source.recipe.describe())
            recipe = f"{source.reading.recipe_name}: {steps}"
            report.blocks.append(Facts("Preprocessing", {"Panel": source.reading.panel, "Recipe": recipe}, wide=True))
            report.methods = (
                f"Each file was preprocessed as follows. {steps}. Replicate acquisitions were pooled, and each channel "
                f"of each tube was described by its {IN_WORDS[params.features]}."
            )
        return report

    def warm_up(self) -> None:
        import apps.flow.cache  # noqa: F401
        from cytocore import statistics

        statistics.warm_up()

    def _table(self, job: Job, samples: list[SampleFeatures], key: str, title: str, names: list[str]) -> Table:
        frozen = job.snapshot.frozen
        # A column of numbers would be taken for a feature if the table were imported again.
        labels = frozen.categorical
        annotations = {member.sample_id: member.annotations for member in frozen.members}
        rows = (
            [row.sample, row.patient, *map(annotations[row.sample_id].get, labels), *map(row.values.get, names)]
            for row in samples
            if any(name in row.values for name in names)
        )
        return Table(key, title, ["sample", "patient", *labels, *names], list(rows), wide=True)
