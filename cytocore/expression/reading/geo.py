"""GEO's series matrices, SOFT files of data sets and of series, and platform tables."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from cytocore.errors import InputError
from cytocore.expression.reading import headings
from cytocore.expression.reading.collector import MAX_ROWS, Collector
from cytocore.expression.reading.single import SampleTables, find_columns
from cytocore.expression.reading.table import Shape, read_table
from cytocore.names import name_key
from cytocore.tables.lines import Lines

_TABLE = Shape("rows", label_columns=1, numbers_are_probes=True)
_SYMBOLS = r"(gene|hgnc|hugo)?symbols?|ilmngene|geneassignment|ensembl(gene)?(id)?|gene(id)?|orf"
_GENE_COLUMN = re.compile(f"{_SYMBOLS}|{headings.ENTREZ.pattern}")
_PROBE_COLUMN = re.compile(r"id(ref)?|probe(set)?(id|name)?")
# In "age: 50; sex: M" and "Age:50, Sex:M", but not within a karyotype.
_NEXT_FACT = re.compile(r"\s*[;,|]\s*(?=[^\W\d][^:;,|=]{0,60}(?:: |=)|[A-Za-z ]{3,40}:[^:/])")
_FIRST_CHANNEL, _SECOND_CHANNEL = " (channel 1)", " (channel 2)"
_CHANNELS = _FIRST_CHANNEL, _SECOND_CHANNEL
_NO_VALUES = (
    "This GEO file describes its samples but holds no values, as is usual for sequencing. "
    "Download the matrix among the series' supplementary files."
)


def read_series_matrix(lines: Lines, collector: Collector) -> None:
    collector.format = "GEO series matrix"
    lines.delimiter = next((mark for mark in lines.peek()[0][1] if mark in "\t,;"), "\t")
    facts: list[tuple[str, list[str]]] = []
    accessions: list[str] = []
    for _, text in lines:
        key, *cells = lines.cells(text) or [""]
        key = key.lower()
        if key == "!series_matrix_table_begin":
            break
        if key == "!sample_geo_accession":
            accessions = cells
        elif key.startswith("!sample_") and len(facts) < 2000:
            facts.append((key, cells))
    table = lines.until("!series_matrix_table_end")
    if len(table.peek()) < 2:
        raise InputError(_NO_VALUES)
    read_table(table, collector, _TABLE)
    for key, cells in facts:
        for sample, cell in zip(accessions or collector.samples, cells, strict=False):
            _annotate(collector, sample, key, cell)
    _prefer_telling_channel(collector)


def read_soft(lines: Lines, collector: Collector) -> None:
    collector.format = "GEO SOFT"
    samples = SampleTables(collector, numbers_are_probes=True)
    entity = ""
    subset: dict[str, str] = {}
    for _, text in lines:
        key, _sign, value = map(str.strip, text.partition("="))
        key = key.lower()
        if key.startswith("^"):
            entity, subset = value, {}
        elif key == "!dataset_table_begin":
            return read_table(lines.until("!dataset_table_end"), collector, _TABLE)
        elif key == "!platform_table_begin":
            _read_own_platform(lines.until("!platform_table_end"), collector)
        elif key == "!sample_table_begin":
            _read_sample(entity, lines.until("!sample_table_end"), samples)
        elif key.startswith("!sample_"):
            _annotate(collector, entity, key, value)
        elif key.startswith("!subset_"):
            subset[key.removeprefix("!subset_")] = value
            if {"type", "description", "sample_id"} <= set(subset):
                for sample in subset["sample_id"].split(","):
                    collector.annotations[sample.strip()][subset["type"]] = subset["description"]
    if not collector.samples:
        only_platform = "This GEO file describes a platform. Give it as the platform table, beside a matrix."
        raise InputError(_NO_VALUES if collector.annotations else only_platform)
    _prefer_telling_channel(collector)


def is_platform(lines: Lines) -> bool:
    keys = next(_headers(lines), [])
    names_genes = any("symbol" in key or key == "geneassignment" or headings.ENTREZ.fullmatch(key) for key in keys)
    return names_genes and any(map(_PROBE_COLUMN.fullmatch, keys))


def read_platform(lines: Lines) -> dict[str, list[str]]:
    """The genes' identifiers of each probe, from a table that names the probes in a column ID or in its first."""
    for keys in _headers(lines):
        probes = next((column for column, key in enumerate(keys) if _PROBE_COLUMN.fullmatch(key)), 0)
        if columns := [column for column, key in enumerate(keys) if column != probes and _GENE_COLUMN.fullmatch(key)]:
            break
    else:
        advice = "A platform table needs a column of probes, then one named Gene Symbol or Entrez Gene ID."
        raise InputError(advice, field="platform")
    platform = {}
    for _, text in islice(lines, 2 * MAX_ROWS):
        if text.startswith("!platform_table_end"):
            break
        if len(cells := lines.cells(text)) > probes:
            platform[cells[probes]] = [_symbols(cells[c]) for c in columns if c < len(cells) and cells[c] != "---"]
    return platform


def _headers(lines: Lines) -> Iterator[list[str]]:
    return (list(map(name_key, lines.cells(text))) for _, text in islice(lines, 100_000) if text[0] not in "^!#")


def _symbols(cell: str) -> str:
    """Affymetrix's gene assignments read `transcript // symbol // … /// transcript // symbol // …`."""
    if " // " not in cell:
        return cell
    return " /// ".join(dict.fromkeys(part.split(" // ")[1] for part in cell.split(" /// ") if " // " in part))


def _read_own_platform(table: Lines, collector: Collector) -> None:
    try:
        collector.assignment.platform = collector.assignment.platform or read_platform(table)
    except InputError:
        collector.notes.append("The platform in the file names no genes.")


def _read_sample(name: str, table: Lines, samples: SampleTables) -> None:
    try:
        if columns := find_columns(table, any_name=True):
            samples.add(name, table, columns)
        elif len(table.peek()) > 1:
            raise InputError("Its table has no column VALUE.")
    except InputError as error:
        raise InputError(f"Sample {name}: {error}") from error


def _annotate(collector: Collector, sample: str, key: str, value: str) -> None:
    """Only what describes the sample: the other attributes name the submitter and the protocols."""
    attribute = re.sub(r"^!sample_|(_name)?_ch[12]$", "", key)
    if attribute not in ("title", "source", "characteristics"):
        return
    known = collector.annotations[sample]
    for fact in _NEXT_FACT.split(value) if attribute == "characteristics" else [value]:
        named = re.fullmatch(r"([^:]+):(.*)|([^=]+)=(.*)", fact) if attribute == "characteristics" else None
        name, said = (part.strip() for part in named.groups() if part is not None) if named else (attribute, fact)
        if attribute != "title":
            name += _SECOND_CHANNEL if key.endswith("_ch2") else _FIRST_CHANNEL
        if said:
            known[name] = f"{known[name]}; {said}" if name in known else said


def _prefer_telling_channel(collector: Collector) -> None:
    """On two-colour arrays either channel may hold the reference, which is the one that is described alike more often.

    Only the reference's facts go on naming their channel, and only where the samples have facts of those names.
    """

    def facts(known: dict[str, str], channel: str) -> tuple[tuple[str, str], ...]:
        return tuple((name.removesuffix(channel), said) for name, said in known.items() if name.endswith(channel))

    samples = collector.annotations.values()
    uses = Counter(facts(known, channel) for known in samples for channel in _CHANNELS)
    own = [min(_CHANNELS, key=lambda channel: uses[facts(known, channel)]) for known in samples]
    taken = {name for known, channel in zip(samples, own, strict=True) for name, _ in facts(known, channel)}
    for known, own_channel in zip(samples, own, strict=True):
        for channel in _CHANNELS:
            for name, _ in facts(known, channel):
                if channel == own_channel or name not in taken:
                    known[name] = known.pop(name + channel)
