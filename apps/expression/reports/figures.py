"""An analysis's figures. Those of single samples are drawn from the matrix, when they are asked for."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from matplotlib.figure import Figure as Canvas
from msgspec.structs import replace

from apps.analyses.analysis import params_of
from apps.analyses.datasets import Member
from apps.analyses.params import AnalysisParams
from apps.expression.datasets import cohort_matrix
from apps.expression.results import BayesAbcResult, GeneResult, GroupSurvival
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Figure, Table
from cytocore.arrays import FloatArray
from cytocore.evaluation.survival_figures import draw_kaplan_meier
from cytocore.expression import drawings
from cytocore.expression.matrix import PERCENTILES, ExpressionMatrix, percentiles
from cytocore.expression.mixture import Mixture
from cytocore.expression.posteriors import BayesRule

GENES_IN_A_FIGURE = 36
MOST_FIGURES_BY_GROUP = 4
GENES_WITHOUT_A_SELECTION = 10


class Figures:
    def __init__(
        self, job: Job, result: BayesAbcResult, names: list[str], subgroups: list[str], annotations: list[str]
    ) -> None:
        self.job = job
        self.result = result
        self.fit = result.mixture
        self.names = names
        self.subgroups = subgroups
        self.annotations = annotations
        weights, means, sds = np.array([self.fit.weights, self.fit.means, self.fit.sds])
        mixture = Mixture(weights, means, sds, self.fit.log_likelihood, self.fit.count)
        self.rule = BayesRule(mixture, self.fit.first_expressed)

    def density(self) -> Figure:
        edges, counts = np.array(self.fit.histogram.edges), np.array(self.fit.histogram.counts)
        expected = np.diff(self.rule.mixture.cdf(edges)) * counts.sum()
        rows = list(zip(edges[:-1], edges[1:], counts, expected, strict=True))
        undetected = f", without {self.fit.undetected:,} undetected ones" if self.fit.undetected else ""
        return Figure(
            "density",
            "The mixture and its border",
            lambda figure: drawings.draw_density(figure, edges, counts, self.rule, self.fit.axis),
            Table("density", "", ["From (log10)", "To (log10)", "Values", "Expected by the mixture"], rows),
            f"All {self.fit.count:,} values of all genes{undetected}.",
        )

    def quantiles(self) -> Figure:
        expected, observed = self.fit.goodness_of_fit.expected_quantiles, self.fit.goodness_of_fit.observed_quantiles
        return Figure(
            "qq",
            "Q-Q plot",
            lambda figure: drawings.draw_quantiles(figure, expected, observed),
            Table("qq", "", ["Mixture", "Data"], list(zip(expected, observed, strict=True))),
            "Points on the line are described well by the mixture.",
        )

    def abc(self) -> Figure:
        rounds = self.result.rounds
        rows = [
            [number, point / (len(done.curve) - 1), share]
            for number, done in enumerate(rounds, 1)
            for point, share in enumerate(done.curve)
        ]
        return Figure(
            "abc",
            "ABC analysis, round by round",
            lambda figure: drawings.draw_abc_rounds(figure, rounds),
            Table("abc", "", ["Round", "Share of the differences", "Share of their total"], rows),
            "Each round takes the |p_deg| that the one before kept. Set A holds the important few.",
            wide=True,
        )

    def survival(self, survival: GroupSurvival) -> Figure:
        curves = [
            replace(curve, group=self.names[group])
            for group, curve in zip(survival.groups, survival.curves, strict=True)
        ]
        rows = [
            [curve.group, *step]
            for curve in curves
            for step in zip(curve.times, curve.survival, curve.lower, curve.upper, curve.at_risk, strict=True)
        ]
        test = "" if survival.logrank_p is None else f" The log-rank test gives p = {survival.logrank_p:.2g}."
        return Figure(
            "survival",
            f"The groups against {survival.time}",
            lambda figure: draw_kaplan_meier(figure, curves, survival.time),
            Table("survival", "", ["Group", "Time", "Free of the event", "95% from", "95% to", "At risk"], rows),
            f"The outcome took no part in finding the groups.{test}",
        )

    def heat_map(self) -> Figure:
        selected, samples = self.result.genes, self.result.samples
        genes = selected[:GENES_IN_A_FIGURE] or self.result.all_genes[:GENES_WITHOUT_A_SELECTION]

        def draw(figure: Canvas) -> None:
            if self.result.all_known:
                names = self.subgroups
                bars = {"Ward's subgroups": [names[sample.cluster or 0] for sample in samples]}
            else:
                names = self.names
                bars = {"Groups": [names[sample.group] for sample in samples]}
            for name in self.annotations:  # the space keeps an annotation called "Groups" from replacing them
                bars[f"{name} "] = [member.annotations.get(name, "") for member in self.members]
            heights = [sample.height for sample in samples if sample.height is not None][:-1]
            posteriors = self.rule.posteriors(self.values(genes).log10)
            drawings.draw_heat_map(figure, posteriors, [gene.label for gene in genes], heights, bars, names)

        which = "selected genes" if genes == selected else f"{len(genes)} strongest genes"
        note = f"Ward's tree of all {len(self.result.all_genes):,} genes' posteriors, over those of the {which}."
        if any(sample.cluster is None for sample in samples):
            note += " Samples held fixed stand on the right."
        return Figure("heat-map", "Subgroups", draw, self.posteriors(genes), note, wide=True)

    def by_group(self, genes: list[GeneResult]) -> Iterator[Figure]:
        starts = range(0, len(genes), GENES_IN_A_FIGURE)[:MOST_FIGURES_BY_GROUP]
        for number, start in enumerate(starts, 1):
            yield self._by_group(genes[start : start + GENES_IN_A_FIGURE], number)

    def _by_group(self, genes: list[GeneResult], number: int) -> Figure:
        labels = [gene.label for gene in genes]

        def rows() -> Iterator[list[str | float]]:
            for name, of_group in zip(self.names, self._percentiles(genes), strict=True):
                yield from ([label, name, *values] for label, values in zip(labels, of_group.T, strict=True))

        return Figure(
            f"genes-by-group-{number}",
            "The genes by group" + (f", part {number}" if number > 1 else ""),
            lambda figure: drawings.draw_genes_by_group(
                figure, self._percentiles(genes), labels, self.names, self.rule.border, self.fit.axis
            ),
            Table("", "", ["Gene", "Group", *(f"Percentile {each}" for each in PERCENTILES)], rows),
            "Each group's median, middle half and middle 90%. Undetected values stand at the lowest level.",
            wide=True,
        )

    def posteriors(self, genes: list[GeneResult]) -> Table:
        def rows() -> Iterator[list[str | float]]:
            values = self.rule.posteriors(self.values(genes).log10).round(4)
            for sample, own in zip(self.result.samples, values, strict=True):
                yield [sample.sample, self.names[sample.group], *own.tolist()]

        columns = ["Sample", "Group", *(gene.symbol for gene in genes)]
        note = "P(expressed) of each sample and gene."
        return Table("posteriors", "Posteriors", columns, rows, note, download_only=True)

    def values(self, genes: list[GeneResult]) -> ExpressionMatrix:
        dataset = cohort_matrix(self.job.snapshot.frozen, params_of(self.job, AnalysisParams).dataset)
        return dataset.read(self.members, [gene.symbol for gene in genes])

    @cached_property
    def members(self) -> list[Member]:
        by_id = {member.sample_id: member for member in self.job.snapshot.frozen.members}
        return [by_id[sample.sample_id] for sample in self.result.samples]

    def _percentiles(self, genes: list[GeneResult]) -> FloatArray:
        values = np.maximum(self.values(genes).log10, self.fit.histogram.edges[0])
        groups = np.array([sample.group for sample in self.result.samples])
        found = np.full((len(self.names), len(PERCENTILES), len(genes)), np.nan)
        for group in np.unique(groups):
            found[group] = percentiles(values[groups == group])
        return found
