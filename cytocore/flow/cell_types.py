"""The cell types of the simulator's bone marrow. Intensities are channel numbers of a 10-bit, four-decade scale."""

from collections.abc import Mapping
from dataclasses import dataclass, field

DIM, POSITIVE, BRIGHT = 340.0, 520.0, 680.0


@dataclass(frozen=True)
class CellType:
    share: float  # in a typical healthy sample
    forward: float
    side: float
    cd45: float
    unstained: float  # autofluorescence and unspecific binding
    markers: Mapping[str, float] = field(default_factory=dict)
    spread: float = 1.0  # maturing and leukaemic cells are more varied than resting ones

    def level(self, marker: str) -> float:
        backbone = {"FSC": self.forward, "SSC": self.side, "CD45": self.cd45}
        return backbone.get(marker) or self.markers.get(marker, self.unstained)


def _stained(dim: str = "", positive: str = "", bright: str = "") -> dict[str, float]:
    levels = ((dim, DIM), (positive, POSITIVE), (bright, BRIGHT))
    return {marker: level for markers, level in levels for marker in markers.split()}


HEALTHY = {
    "helper T cells": CellType(0.11, 390, 350, 690, 50, _stained("CD38", "CD2 CD4 CD7", "CD3 CD5"), 0.8),
    "cytotoxic T cells": CellType(0.07, 400, 360, 690, 50, _stained("", "CD2 CD3 CD5 CD7", "CD8"), 0.8),
    "NK cells": CellType(0.025, 420, 385, 675, 55, _stained("CD8 CD11c", "CD2 CD7 CD16 CD38 CD56"), 0.8),
    "kappa B cells": CellType(0.018, 375, 340, 665, 50, _stained("CD38", "CD19 Kappa", "CD20 HLA-DR"), 0.8),
    "lambda B cells": CellType(0.012, 375, 340, 665, 50, _stained("CD38", "CD19 Lambda", "CD20 HLA-DR"), 0.8),
    "B precursors": CellType(0.01, 350, 310, 540, 45, _stained("CD20", "CD10 CD19 HLA-DR", "CD38"), 0.9),
    "monocytes": CellType(
        0.06, 640, 470, 640, 130, _stained("CD4 CD15 Kappa Lambda", "CD13 CD38 CD64 HLA-DR", "CD11c CD14 CD33")
    ),
    "neutrophils": CellType(0.42, 760, 585, 540, 150, _stained("CD10 CD33", "CD11c CD13 CD15", "CD16")),
    "immature granulocytes": CellType(0.17, 790, 600, 480, 160, _stained("CD13 CD16 CD33 CD38 CD64", "CD15"), 1.25),
    "eosinophils": CellType(0.02, 620, 680, 580, 250, _stained("CD11c CD13 CD15 CD33")),
    "progenitors": CellType(0.008, 560, 410, 490, 90, _stained("CD13 CD33", "CD34 CD38 CD117 HLA-DR")),
    "erythroid cells and debris": CellType(0.077, 270, 330, 220, 60, {"7AAD": DIM}, 1.4),
}

BLASTS = {
    "myeloblastic": CellType(0, 560, 420, 480, 95, _stained("CD33", "CD13 CD38 CD117 HLA-DR", "CD34"), 1.2),
    "monocytic": CellType(0, 680, 480, 580, 130, _stained("CD4 CD13 CD14 CD15", "CD11c CD38 CD64", "CD33 HLA-DR"), 1.2),
    "promyelocytic": CellType(0, 720, 560, 490, 190, _stained("CD15 CD38 CD64", "CD13 CD117", "CD33"), 1.2),
}
ABERRANT_MARKERS = ("CD7", "CD56", "CD19", "CD2")

# Like leukaemic stem cells. Each of its levels is common in healthy marrow; only tube 6 shows the combination.
PLANTED = CellType(0.01, 520, 430, 500, 90, _stained("", "CD117", "CD34"), 0.7)
