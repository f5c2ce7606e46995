import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import lru_cache
from itertools import islice
from typing import BinaryIO

from django.core.exceptions import PermissionDenied
from django.db import connection, transaction

from apps.catalog.models import Gene, GeneTable, Marker
from apps.projects.models import User
from cytocore.errors import InputError
from cytocore.expression import genes as known
from cytocore.expression.identifiers import GeneIndex
from cytocore.names import name_key
from cytocore.panels.names import standard_marker

MAX_GENES = 200_000
MAX_TABLE_BYTES = 200 * 1024**2

# Cytoplasmic, surface, membrane, nuclear or intracellular, as in cyCD3 and sIgM.
_PLACE_IN_THE_CELL = re.compile(r"^(cyt?|sm|nu|ic|[csmni])[-_ ]?", re.IGNORECASE)
_COLUMNS = [field.name for field in fields(known.Gene)]
# A gene that HGNC has renamed keeps its row, so that sets, markers and citations follow it.
_RENAME = """
    UPDATE catalog_gene old SET symbol = new.symbol FROM hgnc new
    WHERE old.hgnc_id = new.hgnc_id AND old.hgnc_id <> ''
    AND NOT EXISTS (SELECT FROM catalog_gene WHERE symbol = new.symbol)
"""
# A table that lacks a column erases nothing, and the built-in CD names stay.
_MERGE = f"""
    INSERT INTO catalog_gene AS old ({", ".join(_COLUMNS)}) SELECT * FROM hgnc ON CONFLICT (symbol) DO UPDATE SET
    is_cd = old.is_cd OR excluded.is_cd,
    cd_names = coalesce(nullif(old.cd_names, '{{}}'), excluded.cd_names),
    previous_symbols = coalesce(nullif(excluded.previous_symbols, '{{}}'), old.previous_symbols),
    aliases = coalesce(nullif(excluded.aliases, '{{}}'), old.aliases),
    name = coalesce(nullif(excluded.name, ''), old.name),
    hgnc_id = coalesce(nullif(excluded.hgnc_id, ''), old.hgnc_id),
    entrez_id = coalesce(nullif(excluded.entrez_id, ''), old.entrez_id),
    ensembl_id = coalesce(nullif(excluded.ensembl_id, ''), old.ensembl_id)
"""


@transaction.atomic
def add_built_ins(**_: object) -> None:
    """Gives a new installation the CD genes and the flow markers."""
    if Marker._meta.db_table not in connection.introspection.table_names() or Marker.objects.exists():
        return
    genes = Gene.objects.bulk_create(
        Gene(symbol=gene.symbol, is_cd=gene.is_cd, cd_names=list(gene.cd_names)) for gene in known.built_in_genes()
    )
    ids = {gene.symbol: gene.pk for gene in genes}
    links = known.built_in_markers()
    markers = Marker.objects.bulk_create(Marker(name=name) for name in sorted(links, key=_by_number))
    Marker.genes.through.objects.bulk_create(
        Marker.genes.through(marker=marker, gene_id=ids[symbol]) for marker in markers for symbol in links[marker.name]
    )


@transaction.atomic
def load_genes(*, user: User, file: BinaryIO) -> GeneTable:
    from cytocore.tables.lines import open_lines

    if not user.manages_installation:
        raise PermissionDenied("All projects share the genes, so only an administrator can load them.")
    if file.seek(0, os.SEEK_END) > MAX_TABLE_BYTES:
        raise InputError(f"HGNC's table is far smaller than {MAX_TABLE_BYTES // 1024**2} MB. Is this another file?")
    with open_lines(file) as lines:
        genes = known.hgnc_genes(lines.cells(text) for _, text in islice(lines, MAX_GENES))
    with connection.cursor() as cursor:
        cursor.execute("LOCK catalog_gene IN SHARE ROW EXCLUSIVE MODE")
        cursor.execute(f"CREATE TEMPORARY TABLE hgnc AS SELECT {', '.join(_COLUMNS)} FROM catalog_gene LIMIT 0")
        with cursor.copy("COPY hgnc FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["text", "bool", "text[]", "text", "text[]", "text[]", "text", "text", "text"])
            for gene in genes:
                values = (getattr(gene, column) for column in _COLUMNS)
                copy.write_row([list(value) if isinstance(value, tuple) else value for value in values])
        cursor.execute(f"{_RENAME}; {_MERGE}; DROP TABLE hgnc")
    file.seek(0)
    return GeneTable.objects.create(sha256=hashlib.sha256(file.read()).hexdigest(), genes=len(genes))


def edition() -> str:
    """Says which genes the catalog knows."""
    return str(GeneTable.objects.first() or "the built-in CD genes")


def gene_index() -> GeneIndex:
    return _gene_index(GeneTable.objects.values_list("pk", "loaded").first())


@lru_cache(maxsize=1)
def _gene_index(last_loading: object) -> GeneIndex:
    """The argument is only the cache's key, so that each process notices a new table."""
    return GeneIndex(known.Gene(*row) for row in Gene.objects.order_by().values_list(*_COLUMNS).iterator(5000))


def find_genes(names: Iterable[str]) -> list[Gene]:
    return list(Gene.objects.filter(symbol__in=symbols_of(list(names))))


def symbols_of(names: Sequence[str]) -> list[str]:
    """The genes that any symbols, CD names, aliases or ids mean. A doubtful name is refused."""
    if not names:
        return []
    index = gene_index()
    doubts = []
    symbols: list[str] = []
    for name in names:
        match = index.find([name])
        if not match:
            doubts.append(f'"{name}" is unknown.')
        elif len(match.symbols) == 1:
            symbols += match.symbols
        else:
            doubts.append(f'"{name}" could be {" or ".join(match.symbols)}.')
    if doubts:
        advice = "" if index.knows_ids else " The catalog holds only the CD genes until HGNC's table is loaded."
        raise InputError(" ".join(doubts[:20]) + advice, field="genes")
    return symbols


def genes_of_markers(names: Sequence[str]) -> dict[str, list[str]]:
    """The symbols behind each marker of a panel. `CD3+CD10` is a cocktail, and `cyCD3` is CD3 inside the cell."""
    links: dict[str, list[str]] = {}
    for marker, symbol in Marker.genes.through.objects.values_list("marker__name", "gene__symbol"):
        links.setdefault(name_key(marker), []).append(symbol)

    def genes_of(part: str) -> Sequence[str]:
        for spelling in (part, _PLACE_IN_THE_CELL.sub("", part)):
            if linked := links.get(name_key(standard_marker(spelling))):
                return linked
        return list(Gene.objects.filter(symbol=part.strip().upper()).values_list("symbol", flat=True))

    return {name: sorted({symbol for part in re.split("[+/]", name) for symbol in genes_of(part)}) for name in names}


def _by_number(name: str) -> tuple[float, str]:
    """CD2 comes before CD10, and markers without a CD number come last."""
    if number := re.match(r"CD(\d+)", name):
        return int(number[1]), name
    return float("inf"), name
