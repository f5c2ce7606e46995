"""Accuracy against the number of tubes and of antibodies, each panel chosen inside the training folds."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeAlias

import numpy as np
from msgspec import Struct, structs
from numpy.typing import ArrayLike
from sklearn.base import clone

from cytocore.arrays import IntArray
from cytocore.errors import InputError
from cytocore.evaluation.design import Design, plan
from cytocore.evaluation.fitting import fit, score_folds
from cytocore.evaluation.held_out import HeldOut, Repeat, gather
from cytocore.evaluation.panel_order import Costs, PanelChoices, Ranker, Unit
from cytocore.evaluation.performance import count_errors
from cytocore.evaluation.prognosis import Annotations
from cytocore.evaluation.ranking import verdict_of
from cytocore.evaluation.results import Frequency, PanelPoint, PanelReduction, Verdict
from cytocore.evaluation.validation import Runner, Trial, as_measurements, as_predictor, ranking_of, report
from cytocore.feature_names import parse_feature
from cytocore.measurements import Measurements
from cytocore.predictors.base import FoldResult, Predictor
from cytocore.predictors.settings import FeatureSettings
from cytocore.progress import Progress, portion, unreported
from cytocore.statistics.tables import feature_table
from cytocore.targets import Classes, define_target

Panel: TypeAlias = tuple[str, ...]

ANTIBODY_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30)


class PanelTrial(Struct):
    """One repeat at one size of panel."""

    repeat: Repeat
    panels: list[list[str]]  # each fold's


class Reduction:
    """Like a cross-validation, it can be run a few repeats at a time, anywhere, and reported at the end."""

    def __init__(self, predictor: Predictor, data: Measurements, design: Design, costs: Costs) -> None:
        self.predictor, self.data, self.design = predictor, data, design
        self.choices = PanelChoices(data, costs)
        table = feature_table(data, predictor.features if isinstance(predictor, FeatureSettings) else "means_and_sds")
        self.rankers = {unit: Ranker(self.choices, table, unit) for unit in ("tubes", "antibodies")}
        self.sizes: dict[Unit, Sequence[int]] = {
            "tubes": range(1, len(self.choices.names("tubes"))),
            "antibodies": [count for count in ANTIBODY_COUNTS if count < len(self.choices.names("antibodies"))],
        }

    def panels(self, rows: IntArray) -> list[Panel]:
        """What these rows choose at each size: ever more tubes, then ever more antibodies, then everything."""
        panels = []
        for unit, sizes in self.sizes.items():
            order = self.rankers[unit].order(rows, self.design.target.take(rows), max(sizes)) if sizes else []
            panels += [self.choices.panel(unit, order[:size]) for size in sizes]
        return [*panels, tuple(self.choices.stains)]

    def run(self, repeats: Iterable[int], progress: Progress = unreported) -> list[list[PanelTrial]]:
        """For each repeat, a trial at each size."""
        splits = {repeat: self.design.splits(repeat) for repeat in repeats}
        chosen = {repeat: [self.panels(train) for train, _ in folds] for repeat, folds in splits.items()}
        # Folds that chose the same panel go to the method together, so that it can share their work.
        users: dict[Panel, list[tuple[int, int]]] = defaultdict(list)
        for repeat, by_fold in chosen.items():
            for fold, panels in enumerate(by_fold):
                for panel in dict.fromkeys(panels):
                    users[panel].append((repeat, fold))
        results: dict[tuple[Panel, int, int], FoldResult] = {}
        total = sum(map(len, users.values()))
        for panel, places in users.items():
            share = portion(progress, len(results) / total, (len(results) + len(places)) / total)
            folds = [splits[repeat][fold] for repeat, fold in places]
            scored = score_folds(self.predictor, self.choices.take(panel), self.design, folds, share)
            results |= {(panel, *place): result for place, result in zip(places, scored, strict=True)}

        def trial(repeat: int, panels: Sequence[Panel]) -> PanelTrial:
            own = [results[panel, repeat, fold] for fold, panel in enumerate(panels)]
            tests = [test for _, test in splits[repeat]]
            gathered = gather(tests, [each.predictions for each in own], [each.weights for each in own])
            return PanelTrial(gathered, [list(panel) for panel in panels])

        return [[trial(repeat, panels) for panels in zip(*chosen[repeat], strict=True)] for repeat in splits]

    def recommend(
        self,
        repeats: Sequence[Sequence[PanelTrial]],
        margin: float,
        covariates: Annotations | None = None,
        progress: Progress = unreported,
    ) -> tuple[PanelReduction, Predictor]:
        """The cheapest panel that comes within `margin` of the full panel's figures, and its fitted model."""
        by_size = list(zip(*repeats, strict=True))
        panels = self.panels(np.arange(len(self.design.target)))
        verdicts = self._verdicts(by_size, portion(progress, 0, 0.5))
        points = [self._point(*size) for size in zip(panels, by_size, verdicts, strict=True)]
        full, tube_sizes = points[-1], len(self.sizes["tubes"])
        for point in points:
            more_errors = (point.error_rate or 0) - (full.error_rate or 0)
            point.within_margin = max(full.ranking - point.ranking, more_errors) <= margin + 1e-12
        best = min(
            (size for size, point in enumerate(points) if point.within_margin),
            key=lambda size: (points[size].cost, points[size].antibody_count, -points[size].ranking),
        )
        model = fit(clone(self.predictor), self.choices.take(panels[best]), self.design, portion(progress, 0.5, 1))
        trial = Trial([each.repeat for each in by_size[best]], verdicts[best])
        found = PanelReduction(
            margin=margin,
            frontier=[*points[:tube_sizes], full],
            antibody_frontier=points[tube_sizes:],
            recommended=self._as_used(points[best], model, by_size[best]),
            validation=report(self.design, {self.predictor.name: trial}, covariates),
        )
        return found, model

    def _verdicts(self, by_size: Sequence[Sequence[PanelTrial]], progress: Progress) -> list[Verdict]:
        """The full panel's is that of a cross-validation. If it fails, a smaller one is the best of many tries."""
        full = Runner(self.predictor, self.data, self.design, [each.repeat for each in by_size[-1]]).verdict(progress)
        tries = 1 if full.tells else len(by_size)
        verdicts = []
        for trials in by_size[:-1]:
            ranking = ranking_of(self.design.target, [each.repeat for each in trials])
            verdicts.append(verdict_of(min(tries * ranking.p_value(cross_validated=True), 1.0), len(trials)))
        return [*verdicts, full]

    def _point(self, panel: Panel, trials: Sequence[PanelTrial], verdict: Verdict) -> PanelPoint:
        """The panel is the whole cohort's choice; its figures are those of the folds' own choices at its size."""
        target, repeats = self.design.target, [each.repeat for each in trials]
        chosen = [set(each) for trial in trials for each in trial.panels]
        agreement = chosen.count(set(panel)) / len(chosen)
        point = self._with_panel(PanelPoint(agreement=agreement, verdict=verdict), panel)
        ranking = ranking_of(target, repeats)
        if isinstance(target, Classes):
            point.auc_roc, point.auc_roc_ci = ranking.area.value, ranking.interval_under(verdict)
            point.errors = count_errors(target, HeldOut.of(repeats))
            point.error_rate = point.errors / len(target)
        else:
            point.c_index, point.c_index_ci = ranking.area.value, ranking.interval_under(verdict)
        return point

    def _as_used(self, point: PanelPoint, model: Predictor, trials: Sequence[PanelTrial]) -> PanelPoint:
        """Without what the model never reads, and with the share of folds that chose each antibody."""
        needs = model.needs_
        read = {each.name for each in needs.channels} | {parse_feature(name).channel for name in needs.columns}
        tubes = {None, *self.choices.tubes(read)}
        scatters = {
            name for name, stain in self.choices.stains.items() if not stain.is_antibody and stain.tube in tubes
        }
        used = self._with_panel(point, [name for name in point.channels if name in read or name in scatters])
        used.unused = [name for name in point.antibodies if name not in read]
        chosen = [set(each) for trial in trials for each in trial.panels]
        used.chosen = [Frequency(name, sum(name in each for each in chosen) / len(chosen)) for name in used.antibodies]
        return used

    def _with_panel(self, point: PanelPoint, panel: Sequence[str]) -> PanelPoint:
        tubes, antibodies = self.choices.tubes(panel), self.choices.antibodies(panel)
        return structs.replace(
            point,
            tubes=tubes,
            tube_count=len(tubes),
            antibodies=antibodies,
            antibody_count=len(antibodies),
            channels=list(panel),
            cost=float(self.choices.cost(panel)),
        )


def reduce_panel(
    data: Measurements | ArrayLike,
    labels: Sequence[Hashable] | None = None,
    patients: Sequence[Hashable] | None = None,
    *,
    time: ArrayLike | None = None,
    event: ArrayLike | None = None,
    method: str | Predictor = "mean_lasso",
    positive: str | None = None,
    folds: int | None = None,
    repeats: int = 3,
    seed: int = 0,
    costs: Costs | None = None,
    margin: float = 0.01,
    progress: Progress = unreported,
) -> PanelReduction:
    """Find the cheapest set of tubes and antibodies that does about as well as all of them.

    Parameters
    ----------
    data, labels, patients, time, event, positive, folds, repeats, seed, progress
        As for `cross_validate`. A column named `T4:CD16-PC5` belongs to tube T4.
    method : name or predictor
        What is fitted on each size of panel.
    costs : Costs, optional
        By default, 1 for each tube and for each antibody in each tube.
    margin : float
        How far the AUC or the C index may fall below the full panel's, and the error rate rise above it.

    Returns
    -------
    PanelReduction
        With the keys of the `reduce_panel` job, and `to_frame()`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["CD3", "CD19", "CD34"])
    >>> table.loc[:19, "CD34"] += 8
    >>> reduce_panel(table, ["AML"] * 20 + ["normal"] * 20, method="mean_lda", repeats=1).recommended.antibodies
    ['CD34']
    """
    target = define_target(labels, patients, positive=positive, time=time, event=event)
    if repeats < 1:
        raise InputError("Choosing a panel needs at least one repeat.", field="repeats")
    design = plan(target, folds=folds, repeats=repeats, seed=seed)
    predictor = as_predictor(method, seed)
    reduction = Reduction(predictor, as_measurements(data), design, costs or Costs())
    trials = reduction.run(range(design.repeats), portion(progress, 0, 0.95))
    return reduction.recommend(trials, margin, progress=portion(progress, 0.95, 1))[0]
