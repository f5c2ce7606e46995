"""The tubes and antibodies behind a set of measurements, what they cost, and the order in which they earn a place."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.feature_names import parse_feature, spelling
from cytocore.measurements import Channel, EventCohort, FeatureTable, Measurements
from cytocore.panels.names import Kind, parse_channel
from cytocore.predictors.linear import standardisation, standardised
from cytocore.selection import channels_of, listed, take_channels, take_columns
from cytocore.solver.risk_sets import RiskSets
from cytocore.targets import Classes, Target

Unit: TypeAlias = Literal["tubes", "antibodies"]

RIDGE = 0.05  # of a feature's variance; keeps near copies and wide tubes from fitting noise
MAX_CANDIDATES = 200  # antibodies; of more, those that tell most on their own


@dataclass(frozen=True)
class Costs:
    """What `reduce_panel` takes a panel to cost, in any unit.

    Parameters
    ----------
    tube : float
        Of running one, its antibodies aside.
    antibody : float
        Of one, in each tube that holds it.
    named : dict
        Other costs, by the name of a tube, a channel or a marker.

    Examples
    --------
    >>> Costs(tube=5, named={"CD34": 4.5}).of("T6:CD34-PC5", "CD34", default=1)
    4.5
    """

    tube: float = 1.0
    antibody: float = 1.0
    named: Mapping[str, float] = field(default_factory=dict)

    def of(self, *names: str, default: float) -> float:
        """By the first of a thing's names that has a cost."""
        prices = {_price_key(name): price for name, price in self.named.items()}
        return next((prices[key] for key in map(_price_key, names) if key in prices), default)


@dataclass(frozen=True)
class Stain:
    tube: str | None  # None for a table's column that belongs to no one tube
    is_antibody: bool  # scatters come free with their tube
    cost: float


class PanelChoices:
    """What a panel can be made of. A panel is a tuple of the names of its channels."""

    def __init__(self, data: Measurements, costs: Costs) -> None:
        self.data = data
        self.stains: dict[str, Stain] = {}
        self.tube_costs: dict[str, float] = {}
        known: set[str] = set()
        for name, channel in _channels(data).items():
            names = name, channel.label, channel.marker
            cost = 0.0 if channel.is_scatter else costs.of(*names, default=costs.antibody)
            self.stains[name] = Stain(channel.tube or None, not channel.is_scatter, cost)
            if channel.tube:
                self.tube_costs[channel.tube] = costs.of(channel.tube, default=costs.tube)
            known.update(map(_price_key, (*names, channel.tube)))
        if unknown := [name for name in costs.named if _price_key(name) not in known]:
            raise InputError(f"The data have no tube or antibody {listed(unknown)}. Check the spelling.", field="costs")

    def names(self, unit: Unit) -> list[str]:
        return list(self.tube_costs) if unit == "tubes" else self.antibodies(self.stains)

    def panel(self, unit: Unit, chosen: Collection[str]) -> tuple[str, ...]:
        if unit == "tubes":
            return tuple(name for name, stain in self.stains.items() if not stain.tube or stain.tube in chosen)
        tubes = {None, *(self.stains[name].tube for name in chosen)}
        return tuple(
            name
            for name, stain in self.stains.items()
            if name in chosen or (not stain.is_antibody and stain.tube in tubes)
        )

    def tubes(self, panel: Collection[str]) -> list[str]:
        return list(dict.fromkeys(tube for name in panel if (tube := self.stains[name].tube)))

    def antibodies(self, panel: Collection[str]) -> list[str]:
        return [name for name in panel if self.stains[name].is_antibody]

    def cost(self, panel: Collection[str], running: Collection[str] = ()) -> float:
        """Tubes that are `running` anyway cost nothing more."""
        tubes = sum(self.tube_costs[tube] for tube in self.tubes(panel) if tube not in running)
        return tubes + sum(self.stains[name].cost for name in panel)

    def take(self, panel: Collection[str]) -> Measurements:
        if isinstance(self.data, EventCohort):
            return take_channels(self.data, [each for each in channels_of(self.data) if each.name in panel])
        return take_columns(self.data, [name for name in self.data.names if parse_feature(name).channel in panel])


class Ranker:
    """Forward selection: each step adds what most lowers a ridge regression's expected error, for its cost.

    The regression of classes on the features is a regularised linear discriminant, and Mallows's Cp estimates
    its error. Trying the method itself on every candidate would need a third level of cross-validation.
    """

    def __init__(self, choices: PanelChoices, table: FeatureTable, unit: Unit) -> None:
        self.choices, self.values, self.unit = choices, table.values, unit
        self.columns: dict[str, list[int]] = {name: [] for name in choices.stains}
        for column, name in enumerate(table.names):
            self.columns[parse_feature(name).channel].append(column)
        self.given = choices.panel(unit, ())
        self.offers = {name: self._offer(name) for name in choices.names(unit)}

    def order(self, rows: IntArray, target: Target, length: int) -> list[str]:
        """The first `length` choices, learned from these rows alone. `target` is theirs."""
        values, response = self.values[rows], _response(target)
        values, response = (
            standardised(values, *standardisation(values)),
            standardised(response, *standardisation(response)),
        )
        candidates = self._screen(values, response)
        channels = list(dict.fromkeys([*self.given, *(each for name in candidates for each in self.offers[name])]))
        columns = [column for name in channels for column in self.columns[name]]
        place = {column: position for position, column in enumerate(columns)}
        joint = np.hstack([values[:, columns], response])
        covariance = joint.T @ joint / len(rows) + np.diag([RIDGE] * len(columns) + [0.0] * response.shape[1])
        targets = slice(len(columns), None)

        def positions(names: Sequence[str]) -> list[int]:
            return [place[column] for name in names for column in self.columns[name]]

        def worth(name: str) -> float:
            added = [each for each in self.offers[name] if each not in panel]
            block = positions(added)
            shared = covariance[block, targets]
            explained = np.sum(shared * np.linalg.solve(covariance[block][:, block], shared))
            gain = explained - 2 * len(block) / len(rows) * np.trace(covariance[targets, targets])
            cost = max(self.choices.cost(added, running=tubes), 1e-9)
            return gain / cost if gain > 0 else gain * cost

        panel: set[str] = set()
        tubes: set[str] = set()
        order: list[str] = []
        added = list(self.given)
        while len(order) < length:
            block = positions(added)
            covariance -= covariance[:, block] @ np.linalg.solve(covariance[block][:, block], covariance[block])
            panel.update(added)
            tubes.update(self.choices.tubes(added))
            order.append(max(candidates, key=worth))
            candidates.remove(order[-1])
            added = [each for each in self.offers[order[-1]] if each not in panel]
        return order

    def _offer(self, name: str) -> list[str]:
        """The channels that come with a choice."""
        stains = self.choices.stains
        if self.unit == "antibodies" and not stains[name].tube:
            return [name]
        return [each for each in self.choices.panel(self.unit, [name]) if stains[each].tube]

    def _screen(self, values: FloatArray, response: FloatArray) -> list[str]:
        if self.unit == "tubes" or len(self.offers) <= MAX_CANDIDATES:
            return list(self.offers)
        strength = np.sum((values.T @ response) ** 2, axis=1)
        return sorted(self.offers, key=lambda name: -strength[self.columns[name]].max())[:MAX_CANDIDATES]


def _channels(data: Measurements) -> dict[str, Channel]:
    """By name. Of a table, those that its columns were measured in; some belong to no tube."""
    if isinstance(data, EventCohort):
        return {each.name: each for each in channels_of(data)}
    channels = {}
    for feature in map(parse_feature, data.names):
        parsed = parse_channel(feature.label)
        channels[feature.channel] = Channel(
            feature.tube or "", parsed.marker, feature.label, parsed.kind is Kind.SCATTER
        )
    return channels


def _price_key(name: str) -> str:
    """Tube T6 is also "6" and "tube 6", as results call it."""
    return re.sub(r"^(t|tube)(?=\d+(:|$))", "", spelling(name))


def _response(target: Target) -> FloatArray:
    """Samples × what the regression predicts. A time's residual is the Cox model's gradient at no effect."""
    if isinstance(target, Classes):
        return np.eye(len(target.classes))[target.codes]
    return RiskSets.of(target).null_residuals()[:, None]
