"""A recipe as it is stored, for code that passes one on and so need not load NumPy. `Recipe.from_json` checks it."""

from typing import TypeAlias, TypedDict

StoredStep: TypeAlias = dict[str, object]
StoredGate: TypeAlias = dict[str, object]


class StoredRecipe(TypedDict, total=False):
    steps: list[StoredStep]
    gates: list[StoredGate]
    within: str | None
    version: int
