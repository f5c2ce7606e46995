"""Which samples are held out when. Every method of a comparison gets the same design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cytocore.arrays import Fold, IntArray
from cytocore.errors import InputError
from cytocore.solver.folds import assign_folds
from cytocore.targets import Classes, Survival, Target, count_patients

DEFAULT_FOLDS = 10
MIN_TRAINING_PATIENTS = 2  # of each class: inner folds must be able to hold one out
MIN_PATIENTS_FOR_THRESHOLD = 5  # of each class: choosing it adds a level of folds
MIN_FOLD_PATIENTS = 3  # of a time to an event, whose patients are compared only within a fold


@dataclass(frozen=True)
class Design:
    target: Target
    folds: int
    repeats: int
    seed: int
    sites: tuple[str, ...] | None = None  # each sample's site, batch or instrument, when these are held out whole
    sensitivity: float | None = None  # what each model's threshold aims at; None keeps the method's own

    @property
    def has_fixed_folds(self) -> bool:
        """Each site is a fold, so that repeats would be the same."""
        return self.sites is not None and len(set(self.sites)) == self.folds

    def splits(self, repeat: int) -> list[Fold]:
        """A repeat's folds. They depend on no other repeat."""
        patients = self.target.patients
        fold_of = self._assign(repeat)
        tests = [np.flatnonzero(fold_of == fold) for fold in np.unique(fold_of)]
        # A patient seen at two sites is kept out of training while either is held out.
        return [(np.flatnonzero(~np.isin(patients, patients[test])), test) for test in tests]

    def shuffled(self, number: int) -> "Design":
        """One repeat under the null hypothesis: the patients of a site trade their classes, or times and events.

        A patient whose samples differ in class keeps them, in another order.
        """
        random = np.random.default_rng([self.seed, number, 1])
        target, patients = self.target, self.target.patients
        first = np.unique(patients, return_index=True)[1]
        is_mixed = np.zeros(len(first), dtype=bool)
        if isinstance(target, Classes):
            is_mixed[patients[target.codes != target.codes[first][patients]]] = True
        sites = np.array(self.sites or [""] * len(target))[first]
        for site in np.unique(sites):
            peers = (sites == site) & ~is_mixed
            first[peers] = random.permutation(first[peers])
        donors = first[patients]
        for patient in np.flatnonzero(is_mixed):
            donors[patients == patient] = random.permutation(np.flatnonzero(patients == patient))
        return replace(self, target=target.with_values_of(donors), repeats=1, sensitivity=None)

    def _assign(self, repeat: int) -> IntArray:
        groups = self.target.patients if self.sites is None else np.unique(self.sites, return_inverse=True)[1]
        if self.has_fixed_folds:
            return groups
        return assign_folds(self.target.strata(self.folds), groups, self.folds, [self.seed, repeat])


def plan(
    target: Target,
    *,
    folds: int | None = None,
    repeats: int = 10,
    seed: int = 0,
    sites: Sequence[str] | None = None,
    sensitivity: float | None = None,
) -> Design:
    """Stratified folds of whole patients, or of whole `sites`. Unless `folds` is given, it fits the rarest class.

    With no `repeats` the design only serves to fit one model.
    """
    if repeats < 0 or (folds is not None and folds < 2):
        raise InputError("Cross-validation needs at least two folds and one repeat.", field="folds")
    if sensitivity is not None:
        _check_sensitivity(target, sensitivity)
    if not repeats:
        require_patients(target, MIN_TRAINING_PATIENTS, "a model")
        return Design(target, 0, 0, seed, None, sensitivity)
    require_patients(target, MIN_TRAINING_PATIENTS + 1, "cross-validation")
    if sites is None:
        design = Design(target, _patient_folds(target, folds), repeats, seed, None, sensitivity)
    else:
        design = Design(target, _site_folds(target, sites, folds), repeats, seed, tuple(sites), sensitivity)
    if design.has_fixed_folds:
        design = replace(design, repeats=1)
    for repeat in range(design.repeats):
        for train, test in design.splits(repeat):
            _check_training(design, train, test)
    return design


def require_patients(target: Target, needed: int, purpose: str, field: str | None = None) -> None:
    name, count = _rarest_group(target)
    if count >= needed:
        return
    if isinstance(target, Survival):
        problem, remedy = f"{count} had the event, and {purpose} needs at least {needed}", "Add patients"
    else:
        problem = f'"{name}" has {count}, and {purpose} needs at least {needed} in each class'
        remedy = "Add patients, or leave this class out"
    raise InputError(
        f"Too few patients: {problem}. {'Use fewer folds' if field == 'folds' else remedy}.",
        field=field or ("event" if isinstance(target, Survival) else "label"),
    )


def _rarest_group(target: Target) -> tuple[str, int]:
    counts = {name: count_patients(target, samples) for name, samples in target.needed_groups().items()}
    return min(counts.items(), key=lambda item: item[1])


def _check_sensitivity(target: Target, sensitivity: float) -> None:
    if not isinstance(target, Classes) or target.positive is None:
        raise InputError('A sensitivity needs two classes. Among more, name the "positive" one.', field="sensitivity")
    if not 0 < sensitivity <= 1:
        raise InputError("The sensitivity is a share above 0 and at most 1, such as 0.95.", field="sensitivity")
    require_patients(target, MIN_PATIENTS_FOR_THRESHOLD, "choosing a threshold", field="sensitivity")


def _patient_folds(target: Target, folds: int | None) -> int:
    most = _rarest_group(target)[1]
    if isinstance(target, Survival):
        most = min(most, max((target.patients.max() + 1) // MIN_FOLD_PATIENTS, 2))
    if folds is None:
        return int(min(DEFAULT_FOLDS, most))
    require_patients(target, folds, f"cross-validation with {folds} folds", field="folds")
    if folds > most:
        raise InputError(f"Patients are compared within a fold, so use at most {most} folds here.", field="folds")
    return folds


def _site_folds(target: Target, sites: Sequence[str], folds: int | None) -> int:
    if len(sites) != len(target):
        raise InputError(f"There are {len(target)} samples but {len(sites)} sites.", field="hold_out")
    places = {name: set(np.array(list(sites))[samples]) for name, samples in target.needed_groups().items()}
    for name, found in places.items():
        if len(found) == 1:
            raise InputError(
                f'Every "{name}" sample comes from "{found.pop()}". With that held out there is none to learn from, '
                "so these data cannot tell the class from where it was measured.",
                field="hold_out",
            )
    folds = folds or DEFAULT_FOLDS
    return len(set(sites)) if len(set(sites)) <= folds else min(folds, *map(len, places.values()))


def _check_training(design: Design, train: IntArray, test: IntArray) -> None:
    name, count = _rarest_group(design.target.take(train))
    if count >= MIN_TRAINING_PATIENTS:
        return
    held_out, remedy, field = "a fold", "more folds", "folds"
    if design.sites:
        held_out = ", ".join(sorted({f'"{design.sites[row]}"' for row in test}))
        remedy, field = "other folds", "hold_out"
    raise InputError(
        f'Too few patients: holding out {held_out} leaves {count} "{name}" to learn from, and at least '
        f"{MIN_TRAINING_PATIENTS} are needed. Add patients, or use {remedy}.",
        field=field,
    )
