"""What the names of a matrix's columns and rows say of them. Every pattern is matched against a `name_key`."""

import re
from collections.abc import Sequence

from cytocore.names import name_key
from cytocore.tables.roles import OVER_SAMPLES, SUMMARY

ENTREZ = re.compile(r"(pr|ncbi)geneid|entrez(gene)?(id)?")
GENE = re.compile(
    r"(pr|hugo|hgnc|approved|external|ilmn|ensembl)?(genes?(ids?|symbol|name)?|ids?|symbol|name)(version)?"
    r"|hugo|hgnc|ensembl|identifier|(transcript|tx)id"
)
PROBE = re.compile(r"idref|probe(set)?(id|name)?|(hybridization|compositeelement)ref")
SAMPLE = re.compile(r"(sample|patient|subject|case|specimen)s?(id|name|code|barcode)?|barcode")
LOCATION = re.compile(r"start|end|stop|chr(om(osome)?)?|strand")
ABOUT_GENES = re.compile(
    rf"(gene|eff(ective)?|exon)?length|width|gc(content)?|gi|description|gene(bio)?type|{LOCATION.pattern}"
    rf"|.*(detection(pval(ue)?)?|abscall)|{OVER_SAMPLES.pattern}"
)
ABOUT_SAMPLES = re.compile(
    r"age|label|class|group|batch|sex|site|status|librarysize|libsize|time|event|dea(d|th)|wbc|.*blasts?(pct|percent)?"
)

# Where a sample has several columns, the best of them first, each with its scale.
MEASURES = {
    **dict.fromkeys(["unstranded", "rawcount", "rawcounts", "expectedcount"], "counts"),
    **dict.fromkeys(["readcount", "readcounts", "count", "counts"], ""),  # which may be normalised
    **dict.fromkeys(["normalizedcount", "tpm", "fpkm", "rpkm"], "linear"),
    # Of transcripts, whose lengths differ between samples: only their TPMs add up to a gene's without a bias.
    **dict.fromkeys(["estcounts", "numreads"], "counts"),
}
_SUMMARY = re.compile(rf"(?i)^({SUMMARY})[\W_]+[^\W\d_]+\)?$|^[^\W\d_]+[\W_]+({SUMMARY})\)?$")
_WIDEST_LONG_FORM = 8
_MEASURE = r"(?P<measure>(?:raw|read|expected|normalized)?[_. ]?counts?|tpm|fpkm|rpkm)"
_WITH_A_MEASURE = [re.compile(f"(?i){form}") for form in (f"(?P<id>.+?)[_. ]{_MEASURE}", f"{_MEASURE}[_. ](?P<id>.+)")]


def names_genes(key: str) -> bool:
    return bool(GENE.fullmatch(key) or ENTREZ.fullmatch(key) or PROBE.fullmatch(key))


def is_summary(name: str) -> bool:
    """Such as `Mean AML` or `ctrl_SD`."""
    return bool(_SUMMARY.search(name))


def mostly_summaries(names: Sequence[str]) -> bool:
    """Then they are the samples: means of replicates."""
    return sum(map(is_summary, names)) >= len(names) / 2


def sample_and_measure(name: str) -> tuple[str, str]:
    """`P1_FPKM` and `FPKM.P1` are the sample P1, measured in "fpkm"."""
    parts = next(filter(None, (form.fullmatch(name) for form in _WITH_A_MEASURE)), None)
    return (parts["id"], name_key(parts["measure"])) if parts else (name, "")


def is_long_form(header: Sequence[str]) -> bool:
    """Whether a table has a row for each pair of a gene and a sample."""
    keys = [name_key(name) for name in header]
    has_genes = any(names_genes(key) and key not in ("id", "name") for key in keys)
    return len(keys) <= _WIDEST_LONG_FORM and has_genes and any(SAMPLE.fullmatch(key) for key in keys)


def without_r_prefix(names: Sequence[str]) -> list[str]:
    """R puts an X before the name of a column that starts with a digit, as Entrez ids and many probes do."""
    mangled = [bool(re.match(r"X\d", name)) for name in names]
    if sum(mangled) < len(names) / 2:
        return list(names)
    return [name[1:] if is_mangled else name for name, is_mangled in zip(names, mangled, strict=True)]
