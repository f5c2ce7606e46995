"""Simulated expression of the CD genes, with planted subgroups and markers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cytocore.errors import InputError
from cytocore.expression.genes import built_in_genes
from cytocore.expression.matrix import ExpressionMatrix
from cytocore.tables.writing import to_csv

SILENT, EXPRESSED = 0.7, 2.6  # log10
MOST_SAMPLES = 100_000

# Each subgroup's share of the samples, and the genes that only it expresses. The names are borrowed from myeloid
# biology so that a demonstration reads naturally; they are no findings.
_SUBGROUPS = {
    "immature": (0.45, ["CD34", "PROM1", "KIT", "CD7"]),
    "monocytic": (0.35, ["CD14", "ITGAM", "FCGR1A", "LILRB4"]),
    "promyelocytic": (0.20, ["JAG1", "CD9", "PTPRJ", "CD2"]),
}
_FAINT_MARKERS = 20  # of each subgroup: genes that it shifts a little, which a selection should leave out


@dataclass(frozen=True)
class SimulatedCohort:
    matrix: ExpressionMatrix
    subgroups: list[str]  # of each sample
    markers: dict[str, list[str]]  # of each subgroup; none in pure noise


def simulate_expression(samples: int = 150, *, seed: int = 0, planted: bool = True) -> SimulatedCohort:
    """Without `planted`, the subgroups are labels only and every gene is independent noise."""
    if not 10 <= samples <= MOST_SAMPLES:
        raise InputError(f"A simulated cohort has 10 to {MOST_SAMPLES:,} samples.", field="samples")
    random = np.random.default_rng(abs(seed))
    genes = [gene.symbol for gene in built_in_genes() if gene.is_cd]
    levels = np.where(random.random(len(genes)) < 0.45, EXPRESSED, SILENT) + random.normal(0, 0.3, len(genes))
    log10 = np.tile(levels, (samples, 1))
    limits = np.cumsum([share for share, _ in _SUBGROUPS.values()])
    subgroups = np.array(list(_SUBGROUPS))[np.searchsorted(limits, (random.permutation(samples) + 0.5) / samples)]

    markers = {name: symbols for name, (_, symbols) in _SUBGROUPS.items() if planted}
    strong = {name: [genes.index(symbol) for symbol in symbols] for name, symbols in markers.items()}
    others = random.permutation(np.setdiff1d(np.arange(len(genes)), list(strong.values())))
    for number, (name, columns) in enumerate(strong.items()):
        members = (subgroups == name)[:, None]
        log10[:, columns] = np.where(members, EXPRESSED, SILENT)
        faint = others[number * _FAINT_MARKERS :][:_FAINT_MARKERS]
        log10[:, faint] += members * np.where(levels[faint] > (SILENT + EXPRESSED) / 2, -0.4, 0.4)
    log10 += random.normal(0, 0.35, log10.shape)
    names = [f"SIM-{number:0{len(str(samples))}}" for number in range(1, samples + 1)]
    return SimulatedCohort(ExpressionMatrix(names, genes, log10), subgroups.tolist(), markers)


def write_cohort(cohort: SimulatedCohort, folder: Path) -> None:
    """matrix.tsv, on a linear scale, and sheet.csv. Only an earlier simulation is replaced."""
    matrix, paths = cohort.matrix, [folder / "matrix.tsv", folder / "sheet.csv"]
    for path in filter(Path.exists, paths):
        with path.open("rb") as earlier:
            if b"SIM-" not in earlier.read(100):
                raise InputError(f"{path} exists and is no simulation. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with paths[0].open("w") as file:
        print("gene", *matrix.samples, sep="\t", file=file)
        for gene, values in zip(matrix.genes, 10**matrix.log10.T, strict=True):
            print(gene, "\t".join(map("{:.3f}".format, values.tolist())), sep="\t", file=file)
    rows = zip(matrix.samples, matrix.samples, cohort.subgroups, strict=True)
    paths[1].write_bytes(to_csv(["patient", "sample", "subtype"], rows))
