"""Accuracy against the number of tubes and of antibodies, each panel chosen inside the training folds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

import numpy as np

from cytocore.arrays import IntArray
from cytocore.evaluation.design import Design, plan
from cytocore.evaluation.outcome import define_outcome
from cytocore.evaluation.panel_order import Costs, Menu, Ranker, Unit
from cytocore.evaluation.performance import discrimination
from cytocore.evaluation.validation import Repeat, describe_outcome, gather, held_out, report
from cytocore.measurements import Measurements
from cytocore.predictors.base import FoldResult, Predictor
from cytocore.predictors.registry import make_predictor
from cytocore.progress import Progress, portion, unreported
from cytocore.statistics.tables import feature_table

Panel: TypeAlias = tuple[str, ...]

ANTIBODY_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30)


class Trial(TypedDict):
    """One repeat at one size of panel."""

    run: Repeat
    panels: list[list[str]]  # each fold's


class Reduction:
    """Like a cross-validation, it can be run a few repeats at a time, anywhere, and reported at the end."""

    def __init__(self, predictor: Predictor, data: Measurements, design: Design, costs: Costs) -> None:
        self.predictor, self.design = predictor, design
        self.menu = Menu(data, costs)
        table = feature_table(data, predictor.params.get("features", "means_and_sds"))
        self.rankers = {unit: Ranker(self.menu, table, unit) for unit in ("tubes", "antibodies")}
        self.sizes: dict[Unit, Sequence[int]] = {
            "tubes": range(1, len(self.menu.choices("tubes"))),
            "antibodies": [count for count in ANTIBODY_COUNTS if count < len(self.menu.choices("antibodies"))],
        }

    def panels(self, rows: IntArray) -> list[Panel]:
        """What these rows choose at each size: ever more tubes, then ever more antibodies, then everything."""
        panels = []
        for unit, sizes in self.sizes.items():
            order = self.rankers[unit].order(rows, self.design.outcome.codes[rows], max(sizes)) if sizes else []
            panels += [self.menu.panel(unit, order[:size]) for size in sizes]
        return [*panels, tuple(self.menu.stains)]

    def run(self, repeats: Iterable[int], progress: Progress = unreported) -> list[list[Trial]]:
        """For each repeat, a trial at each size."""
        splits = {repeat: self.design.splits(repeat) for repeat in repeats}
        choices = {repeat: [self.panels(train) for train, _ in folds] for repeat, folds in splits.items()}
        # Folds that chose the same panel go to the method together, so that it can share their work.
        users: dict[Panel, list[tuple[int, int]]] = defaultdict(list)
        for repeat, by_fold in choices.items():
            for fold, panels in enumerate(by_fold):
                for panel in dict.fromkeys(panels):
                    users[panel].append((repeat, fold))
        results: dict[tuple[Panel, int, int], FoldResult] = {}
        outcome, total = self.design.outcome, sum(map(len, users.values()))
        for panel, places in users.items():
            share = portion(progress, len(results) / total, (len(results) + len(places)) / total)
            folds = [splits[repeat][fold] for repeat, fold in places]
            scored = self.predictor.score_folds(self.menu.take(panel), outcome.codes, outcome.patients, folds, share)
            results |= {(panel, *place): result for place, result in zip(places, scored, strict=True)}

        def trial(repeat: int, panels: Sequence[Panel]) -> Trial:
            folds = [(splits[repeat][fold][1], results[panel, repeat, fold]) for fold, panel in enumerate(panels)]
            return {"run": gather(folds), "panels": [list(panel) for panel in panels]}

        return [[trial(repeat, panels) for panels in zip(*choices[repeat], strict=True)] for repeat in splits]

    def report(self, repeats: Sequence[Sequence[Trial]], margin: float) -> dict[str, Any]:
        """Recommend the cheapest panel whose AUC and error rate are both within `margin` of the full panel's."""
        outcome = self.design.outcome
        by_size = list(zip(*repeats, strict=True))
        panels = self.panels(np.arange(len(outcome.codes)))
        points = [self._point(panel, trials) for panel, trials in zip(panels, by_size, strict=True)]
        full, tube_sizes = points[-1], len(self.sizes["tubes"])
        for point in points:
            point["within_margin"] = _shortfall(point, full) <= margin + 1e-12
        best = min(
            (size for size, point in enumerate(points) if point["within_margin"]),
            key=lambda size: (points[size]["cost"], points[size]["antibody_count"], -points[size]["auc_roc"]),
        )
        runs = {self.predictor.name: [trial["run"] for trial in by_size[best]]}
        return describe_outcome(outcome) | {
            "folds": self.design.folds,
            "repeats": self.design.repeats,
            "margin": margin,
            "frontier": [*points[:tube_sizes], full],
            "antibody_frontier": points[tube_sizes:],
            "recommended": points[best],
            "validation": report(self.design, runs),
        }

    def _point(self, panel: Panel, trials: Sequence[Trial]) -> dict[str, Any]:
        """The panel is the whole cohort's choice; its figures are those of the folds' own choices at its size."""
        tubes, antibodies = self.menu.tubes(panel), self.menu.antibodies(panel)
        chosen = [set(each) for trial in trials for each in trial["panels"]]
        return discrimination(self.design.outcome, held_out([trial["run"] for trial in trials])) | {
            "tubes": tubes,
            "tube_count": len(tubes),
            "antibodies": antibodies,
            "antibody_count": len(antibodies),
            "channels": list(panel),
            "cost": self.menu.cost(panel),
            "agreement": chosen.count(set(panel)) / len(chosen),
        }


def reduce_panel(
    data: Measurements,
    labels: Sequence[str],
    patients: Sequence[str] | None = None,
    *,
    method: str | Predictor = "mean_lasso",
    positive: str | None = None,
    folds: int | None = None,
    repeats: int = 3,
    seed: int = 0,
    costs: Costs | None = None,
    margin: float = 0.01,
    progress: Progress = unreported,
) -> dict[str, Any]:
    design = plan(define_outcome(labels, patients, positive), folds=folds, repeats=repeats, seed=seed)
    predictor = make_predictor(method, seed=seed) if isinstance(method, str) else method
    reduction = Reduction(predictor, data, design, costs or Costs())
    return reduction.report(reduction.run(range(design.repeats), progress), margin)


def _shortfall(point: Mapping[str, Any], full: Mapping[str, Any]) -> float:
    return max(full["auc_roc"] - point["auc_roc"], point["error_rate"] - full["error_rate"])
