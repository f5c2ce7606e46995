"""Writing AnnData (`.h5ad`) a tube at a time, so that memory does not grow with the number of cells."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import anndata
import h5py
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cytocore.arrays import FloatArray
from cytocore.populations.naming import numbered

CHUNK_CELLS = 8192
MAP = "X_tsne"  # where scanpy's `pl.tsne` looks
_NAME_TYPE = "S12"


class AnnDataWriter:
    """anndata writes a file with no cells; its arrays are then made growable, and filled by `append`.

    `obs` has no rows, and gives each column's type: a category with all its values, a number or a truth value.
    """

    def __init__(
        self, path: Path, obs: pd.DataFrame, var: pd.DataFrame, uns: Mapping[str, str], *, has_map: bool
    ) -> None:
        empty = anndata.AnnData(
            np.empty((0, len(var)), np.float32),
            obs=obs.set_axis(pd.Index([], dtype=object)),
            var=var,
            uns=dict(uns),
            obsm={MAP: np.empty((0, 2), np.float32)} if has_map else None,
        )
        empty.write_h5ad(path, convert_strings_to_categoricals=False)
        self.file = h5py.File(path, "r+")
        self.cells = 0
        self.values = self._growable("X")
        self.names = self._growable("obs/_index", _NAME_TYPE)
        self.map = self._growable(f"obsm/{MAP}") if has_map else None
        self.columns = {
            name: self._growable(f"obs/{name}/codes" if kind == "category" else f"obs/{name}")
            for name, kind in obs.dtypes.items()
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.file.close()

    def append(self, values: FloatArray, obs: Mapping[str, ArrayLike], places: FloatArray | None = None) -> None:
        """Cells × variables. `obs` has one value or one for each cell: of a category its place, and −1 for none."""
        count = len(values)
        self._extend(self.values, values, count)
        self._extend(self.names, np.arange(self.cells, self.cells + count).astype(_NAME_TYPE), count)
        for name, column in self.columns.items():
            self._extend(column, obs[name], count)
        if self.map is not None:
            self._extend(self.map, np.nan if places is None else places, count)
        self.cells += count

    def _extend(self, dataset: h5py.Dataset, values: ArrayLike, count: int) -> None:
        dataset.resize(self.cells + count, axis=0)
        dataset[self.cells :] = np.broadcast_to(np.asarray(values, dataset.dtype), (count, *dataset.shape[1:]))

    def _growable(self, name: str, dtype: str | None = None) -> h5py.Dataset:
        fixed = self.file[name]
        width, attributes, kind = fixed.shape[1:], dict(fixed.attrs), dtype or fixed.dtype
        del self.file[name]
        dataset = self.file.create_dataset(
            name, (0, *width), kind, maxshape=(None, *width), chunks=(CHUNK_CELLS, *width)
        )
        dataset.attrs.update(attributes)
        return dataset


def column_names(wanted: Sequence[str], variables: Sequence[str] = ()) -> list[str]:
    """HDF5 reads "/" as a folder, anndata keeps "_index" for itself, and scanpy refuses a variable's namesake."""
    return numbered([name.replace("/", "|") for name in wanted], taken=["_index", ".", *variables])
