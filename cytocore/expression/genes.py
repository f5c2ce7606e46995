"""Genes and their names: the CD genes that every installation knows, HGNC's table, and the genes of flow markers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from cytocore.errors import InputError
from cytocore.names import name_key

HGNC_CD_GROUP = "471"

# Antibodies that bind a complex, an isoform, several look-alike proteins, or a protein without a CD name.
_MARKER_GENES = {
    "CD3": "CD3D CD3E CD3G",
    "CD8": "CD8A CD8B",
    "CD16": "FCGR3A FCGR3B",
    "CD32": "FCGR2A FCGR2B FCGR2C",
    "CD41a": "ITGA2B",
    "CD45RA": "PTPRC",
    "CD45RB": "PTPRC",
    "CD45RO": "PTPRC",
    "CD98": "SLC3A2 SLC7A5",
    "CD158b": "KIR2DL2 KIR2DL3",
    "CD167a": "DDR1",
    "CD235ab": "GYPA GYPB",
    "CD366": "HAVCR2",
    "TIM-3": "HAVCR2",
    "CLL-1": "CLEC12A",
    "FMC7": "MS4A1",
    "HLA-DR": "HLA-DRA HLA-DRB1 HLA-DRB3 HLA-DRB4 HLA-DRB5",
    "Kappa": "IGKC",
    "Lambda": "IGLC1 IGLC2 IGLC3",
    "IgD": "IGHD",
    "IgM": "IGHM",
    "MPO": "MPO",
    "TdT": "DNTT",
    "FoxP3": "FOXP3",
    "Ki-67": "MKI67",
}


@dataclass(frozen=True, slots=True)
class Gene:
    symbol: str
    is_cd: bool = False
    cd_names: Sequence[str] = ()
    name: str = ""
    previous_symbols: Sequence[str] = ()
    aliases: Sequence[str] = ()
    hgnc_id: str = ""
    entrez_id: str = ""
    ensembl_id: str = ""


@cache
def built_in_genes() -> tuple[Gene, ...]:
    """The CD genes, and the other genes of common flow markers."""
    entries = re.sub("#.*", "", (files(__package__) / "cd_genes.txt").read_text()).split()
    cd = {}
    for entry in entries:  # "JAG1=CD339", or "CD34" where the symbol is the CD name
        symbol, _, names = entry.partition("=")
        cd[symbol] = tuple((names or symbol).split(","))
    others = sorted({symbol for symbols in _MARKER_GENES.values() for symbol in symbols.split()} - set(cd))
    return (*(Gene(symbol, True, names) for symbol, names in cd.items()), *map(Gene, others))


@cache
def built_in_markers() -> dict[str, list[str]]:
    """The symbols of the genes whose product each marker's antibody binds."""
    markers = defaultdict(list)
    for gene in built_in_genes():
        for name in gene.cd_names:
            markers[name].append(gene.symbol)
    return markers | {marker: symbols.split() for marker, symbols in _MARKER_GENES.items()}


def display_name(symbol: str, cd_names: Sequence[str]) -> str:
    """`CD339 (JAG1)`, or one name where the two are the same."""
    if not cd_names:
        return symbol
    return cd_names[0] if name_key(cd_names[0]) == name_key(symbol) else f"{cd_names[0]} ({symbol})"


# The complete set's names for the columns, then those of HGNC's custom and group downloads.
_HGNC_COLUMNS = {
    "symbol": ("symbol", "approvedsymbol"),
    "name": ("name", "approvedname"),
    "previous_symbols": ("prevsymbol", "previoussymbols"),
    "aliases": ("aliassymbol", "aliassymbols"),
    "hgnc_id": ("hgncid",),
    "entrez_id": ("entrezid", "ncbigeneid"),
    "ensembl_id": ("ensemblgeneid",),
    "groups": ("genegroupid", "groupid"),
    "status": ("status",),
}


def hgnc_genes(rows: Iterable[Sequence[str]]) -> list[Gene]:
    """The approved genes of HGNC's table, given as rows of cells."""
    rows = iter(rows)
    for row in rows:
        keys = [name_key(cell) for cell in row]
        places = {field: keys.index(name) for field, names in _HGNC_COLUMNS.items() for name in names if name in keys}
        if {"symbol", "hgnc_id"} <= set(places):
            break
    else:
        raise InputError("This is not HGNC's table: no row names the columns hgnc_id and symbol.")
    genes = {}
    for row in rows:
        cells = defaultdict(str, {field: row[place].strip() for field, place in places.items() if place < len(row)})
        if cells["symbol"] and "withdrawn" not in cells["status"].lower():
            is_cd, aliases = HGNC_CD_GROUP in _listed(cells["groups"]), _listed(cells["aliases"])
            genes[cells["symbol"]] = Gene(
                cells["symbol"],
                is_cd,
                tuple(alias for alias in aliases if is_cd and re.fullmatch(r"CD\d+[a-z]?", alias)),
                cells["name"],
                _listed(cells["previous_symbols"]),
                aliases,
                *(cells[field].removesuffix(".0") for field in ("hgnc_id", "entrez_id", "ensembl_id")),
            )
    if not genes:
        raise InputError("HGNC's table holds no approved gene.")
    return list(genes.values())


def _listed(cell: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^|,\s]+", cell))
