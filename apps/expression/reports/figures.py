"""An analysis's figures. Those of single samples are drawn from the matrix, when they are asked for."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np

from apps.analyses.datasets import Member
from apps.expression.source import CohortMatrix
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Figure, Table
from cytocore.arrays import FloatArray
from cytocore.expression import drawings
from cytocore.expression.matrix import PERCENTILES, ExpressionMatrix, percentiles
from cytocore.expression.mixture import Mixture
from cytocore.expression.posteriors import BayesRule

GENES_IN_A_FIGURE = 36


class Figures:
    def __init__(self, job: Job, names: list[str], subgroups: list[str], annotations: list[str]) -> None:
        self.job, self.result, self.fit = job, job.result, job.result["mixture"]
        self.names, self.subgroups, self.annotations = names, subgroups, annotations
        weights, means, sds = (np.array(self.fit[key]) for key in ("weights", "means", "sds"))
        mixture = Mixture(weights, means, sds, self.fit["log_likelihood"], self.fit["count"])
        self.rule = BayesRule(mixture, self.fit["first_expressed"])
        self.axis = self.fit["axis"]
        self.all_genes = [*self.result["genes"], *self.result["other_genes"]]

    def density(self) -> Figure:
        edges, counts = (np.array(self.fit["histogram"][key]) for key in ("edges", "counts"))
        expected = np.diff(self.rule.mixture.cdf(edges)) * counts.sum()
        rows = list(zip(edges[:-1], edges[1:], counts, expected, strict=True))
        undetected = f", without {self.fit['undetected']:,} undetected ones" if self.fit["undetected"] else ""
        return Figure(
            "density",
            "The mixture and its border",
            lambda figure: drawings.draw_density(figure, edges, counts, self.rule, self.axis),
            Table("density", "", ["From (log10)", "To (log10)", "Values", "Expected by the mixture"], rows),
            f"All {self.fit['count']:,} values of all genes{undetected}.",
        )

    def quantiles(self) -> Figure:
        expected, observed = (self.fit["goodness_of_fit"][f"{kind}_quantiles"] for kind in ("expected", "observed"))
        return Figure(
            "qq",
            "Q-Q plot",
            lambda figure: drawings.draw_quantiles(figure, expected, observed),
            Table("qq", "", ["Mixture", "Data"], list(zip(expected, observed, strict=True))),
            "Points on the line are described well by the mixture.",
        )

    def abc(self) -> Figure:
        rounds = self.result["rounds"]
        rows = [
            [number, point / (len(done["curve"]) - 1), share]
            for number, done in enumerate(rounds, 1)
            for point, share in enumerate(done["curve"])
        ]
        return Figure(
            "abc",
            "ABC analysis, round by round",
            lambda figure: drawings.draw_abc_rounds(figure, rounds),
            Table("abc", "", ["Round", "Share of the differences", "Share of their total"], rows),
            "Each round takes the |p_deg| that the one before kept. Set A holds the important few.",
            wide=True,
        )

    def heat_map(self) -> Figure:
        genes, samples = (
            self.all_genes[: min(len(self.result["genes"]), GENES_IN_A_FIGURE) or 10],
            self.result["samples"],
        )

        def draw(figure: Any) -> None:
            is_beside = self.result["groups"][-1]["known"]  # Ward's subgroups stand beside the known groups
            names = self.subgroups if is_beside else self.names
            bars = {
                "Ward's subgroups" if is_beside else "Groups": [
                    names[sample["cluster" if is_beside else "group"]] for sample in samples
                ]
            }
            for name in self.annotations:
                bars[f"{name} "] = [member.annotations.get(name, "") for member in self.members]
            heights = [sample["height"] for sample in samples if sample["height"] is not None][:-1]
            posteriors = self.rule.posteriors(self.values(genes).log10)
            drawings.draw_heat_map(figure, posteriors, [gene["label"] for gene in genes], heights, bars, names)

        which = (
            "selected genes" if len(genes) >= len(self.result["genes"]) else f"{len(genes)} strongest selected genes"
        )
        note = f"Ward's tree of all {len(self.all_genes):,} genes' posteriors, over those of the {which}."
        fixed = " Samples held fixed stand on the right." if any(each["cluster"] is None for each in samples) else ""
        return Figure("heat-map", "Subgroups", draw, self.posteriors(genes), note + fixed, wide=True)

    def by_group(self) -> Iterator[Figure]:
        selected = self.result["genes"][: 4 * GENES_IN_A_FIGURE]
        for start in range(0, len(selected), GENES_IN_A_FIGURE):
            yield self._by_group(selected[start : start + GENES_IN_A_FIGURE], start // GENES_IN_A_FIGURE + 1)

    def _by_group(self, genes: list[dict[str, Any]], number: int) -> Figure:
        labels = [gene["label"] for gene in genes]

        def rows() -> Iterator[list[Any]]:
            for name, of_group in zip(self.names, self._percentiles(genes), strict=True):
                yield from ([label, name, *values] for label, values in zip(labels, of_group.T, strict=True))

        return Figure(
            f"genes-by-group-{number}",
            "The selected genes by group" + (f", part {number}" if number > 1 else ""),
            lambda figure: drawings.draw_genes_by_group(
                figure, self._percentiles(genes), labels, self.names, self.rule.border, self.axis
            ),
            Table("", "", ["Gene", "Group", *(f"Percentile {each}" for each in PERCENTILES)], rows),
            "Each group's median, middle half and middle 90%. Undetected values stand at the lowest level.",
            wide=True,
        )

    def posteriors(self, genes: list[dict[str, Any]]) -> Table:
        def rows() -> Iterator[list[Any]]:
            values = self.rule.posteriors(self.values(genes).log10).round(4)
            for sample, own in zip(self.result["samples"], values, strict=True):
                yield [sample["sample"], self.names[sample["group"]], *own.tolist()]

        columns = ["Sample", "Group", *(gene["symbol"] for gene in genes)]
        return Table(
            "posteriors", "Posteriors", columns, rows, "P(expressed) of each sample and gene.", download_only=True
        )

    def values(self, genes: list[dict[str, Any]]) -> ExpressionMatrix:
        source = cast(CohortMatrix, self.job.snapshot.frozen.dataset(self.job.params["dataset"], ["expression"]))
        return source.read(self.members, [gene["symbol"] for gene in genes])

    @cached_property
    def members(self) -> list[Member]:
        by_id = {member.sample_id: member for member in self.job.snapshot.frozen.members}
        return [by_id[sample["sample_id"]] for sample in self.result["samples"]]

    def _percentiles(self, genes: list[dict[str, Any]]) -> FloatArray:
        values = np.maximum(self.values(genes).log10, self.fit["histogram"]["edges"][0])
        groups = np.array([sample["group"] for sample in self.result["samples"]])
        found = np.full((len(self.names), len(PERCENTILES), len(genes)), np.nan)
        for group in np.unique(groups):
            found[group] = percentiles(values[groups == group])
        return found
