"""Which samples are held out when. Every method of a comparison gets the same design."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import IntArray
from cytocore.errors import InputError
from cytocore.evaluation.outcome import Outcome
from cytocore.solver.folds import assign_folds

DEFAULT_FOLDS = 10
MIN_TRAINING_PATIENTS = 2  # of each class: inner folds must be able to hold one out


@dataclass(frozen=True)
class Design:
    outcome: Outcome
    folds: int
    repeats: int
    seed: int
    sites: tuple[str, ...] | None = None  # each sample's site, batch or instrument, when these are held out whole

    def splits(self, repeat: int) -> list[tuple[IntArray, IntArray]]:
        """Each fold's training rows and held-out rows. They depend on no other repeat."""
        patients = self.outcome.patients
        fold_of = self._assign(repeat)
        tests = [np.flatnonzero(fold_of == fold) for fold in np.unique(fold_of)]
        # A patient seen at two sites is kept out of training while either is held out.
        return [(np.flatnonzero(~np.isin(patients, patients[test])), test) for test in tests]

    def shuffled(self, number: int) -> "Design":
        """One repeat under the null hypothesis: classes change places among the patients of a site."""
        random = np.random.default_rng([self.seed, number, 1])
        codes, patients = self.outcome.codes, self.outcome.patients
        first = np.unique(patients, return_index=True)[1]
        is_mixed = np.bincount(patients, codes != codes[first][patients]) > 0
        sites = np.array(self.sites or [""] * len(codes))[first]
        class_of = codes[first]
        for site in np.unique(sites):
            peers = (sites == site) & ~is_mixed
            class_of[peers] = random.permutation(class_of[peers])
        shuffled = class_of[patients]
        for patient in np.flatnonzero(is_mixed):
            shuffled[patients == patient] = random.permutation(codes[patients == patient])
        return Design(Outcome(self.outcome.classes, shuffled, patients), self.folds, 1, self.seed, self.sites)

    def _assign(self, repeat: int) -> IntArray:
        if self.sites is None:
            return assign_folds(self.outcome.codes, self.outcome.patients, self.folds, [self.seed, repeat])
        names, site_of = np.unique(self.sites, return_inverse=True)
        if len(names) == self.folds:
            return site_of
        return assign_folds(self.outcome.codes, site_of, self.folds, [self.seed, repeat])


def plan(
    outcome: Outcome, *, folds: int | None = None, repeats: int = 10, seed: int = 0, sites: Sequence[str] | None = None
) -> Design:
    """Stratified folds of whole patients, or of whole `sites`. Unless `folds` is given, it fits the rarest class."""
    if repeats < 1 or (folds is not None and folds < 2):
        raise InputError("Cross-validation needs at least two folds and one repeat.", field="folds")
    require_patients(outcome, MIN_TRAINING_PATIENTS + 1, "cross-validation")
    if sites is None:
        if folds is not None:
            require_patients(outcome, folds, f"cross-validation with {folds} folds", field="folds")
        design = Design(outcome, folds or min(DEFAULT_FOLDS, *outcome.patients_by_class().values()), repeats, seed)
    else:
        design = _plan_sites(outcome, tuple(sites), folds or DEFAULT_FOLDS, repeats, seed)
    for repeat in range(design.repeats):
        for train, test in design.splits(repeat):
            _check_training(design, train, test)
    return design


def require_patients(outcome: Outcome, needed: int, purpose: str, field: str = "label") -> None:
    name, count = min(outcome.patients_by_class().items(), key=lambda item: item[1])
    if count < needed:
        remedy = "Use fewer folds" if field == "folds" else "Add patients, or leave this class out"
        raise InputError(
            f'Too few patients: "{name}" has {count}, and {purpose} needs at least {needed} in each class. {remedy}.',
            field=field,
        )


def _plan_sites(outcome: Outcome, sites: tuple[str, ...], folds: int, repeats: int, seed: int) -> Design:
    places = {name: set(np.array(sites)[outcome.codes == code]) for code, name in enumerate(outcome.classes)}
    for name, found in places.items():
        if len(found) == 1:
            raise InputError(
                f'Every "{name}" sample comes from "{found.pop()}". With that held out there is none to learn from, '
                "so these data cannot tell the class from where it was measured.",
                field="hold_out",
            )
    if len(set(sites)) <= folds:
        return Design(outcome, len(set(sites)), 1, seed, sites)  # each site is a fold, so repeats would be the same
    return Design(outcome, min(folds, *map(len, places.values())), repeats, seed, sites)


def _check_training(design: Design, train: IntArray, test: IntArray) -> None:
    for name, count in design.outcome.take(train).patients_by_class().items():
        if count < MIN_TRAINING_PATIENTS:
            sites = design.sites and ", ".join(sorted({f'"{design.sites[row]}"' for row in test}))
            raise InputError(
                f'Too few patients: holding out {sites or "a fold"} leaves {count} "{name}" to learn from, and at '
                f"least {MIN_TRAINING_PATIENTS} are needed. Add patients, or use {'other' if sites else 'more'} folds.",
                field="hold_out" if sites else "folds",
            )
