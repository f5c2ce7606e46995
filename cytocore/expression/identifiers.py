"""Which gene a row's identifiers mean."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from cytocore.expression.genes import Gene, built_in_markers

_ENSEMBL = re.compile(r"(ENSG\d{11})(?:[._].*)?")
_ENTREZ = re.compile(r"(?:HSA|ENTREZ|ENTREZID|GENEID|NCBI)[:_]\s*(\d+)")
_PARTS = re.compile(r"\s*(?:[|()]|[_ :](?=ENSG\d))\s*")
_SEVERAL = re.compile(r"\s*(?:///|;|,)\s*")
_TWO_NAMES = re.compile(r"([^/._]+?) ?[/._] ?([^/._]+)")  # CD94/KLRD1; or JAG1.182, as R writes JAG1|182
_MONTH = "JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC|MRZ|MÄR|OKT|DEZ"
_DATE = re.compile(
    rf"\d\d?[-./ ] ?(?:{_MONTH})[A-Z]*\.?(?:[-/ ]\d{{2,4}})?|(?:{_MONTH})[-/ ]\d\d?"
    r"|\d{1,4}[-./]\d\d?[-./]\d{1,4}(?: [\d:]+)?"
)
_DAY_NUMBERS = range(36526, 51136)  # how spreadsheets store the days of 2000 to 2039
# Small RNAs and unnamed loci lie inside other genes, and platform tables list them beside the gene a probe measures.
_NESTED = re.compile(r"MIR\d|LOC\d|SNOR[AD]\d")
_PROBE = re.compile(r".*_(?:AT|ST)|ILMN_\d+|A_\d+_P\d+")


class Evidence(IntEnum):
    """How an identifier names its gene, from the surest way."""

    ID = 0
    SYMBOL = 1
    CD_NAME = 2
    PREVIOUS_SYMBOL = 3
    ALIAS = 4


class Match(NamedTuple):
    symbols: Sequence[str]  # more than one is ambiguous
    evidence: Evidence


class Problem(NamedTuple):
    place: str  # "row 41"
    identifier: str
    kind: str  # unmatched, ambiguous, date, or alias
    detail: str = ""


class GeneIndex:
    def __init__(self, genes: Iterable[Gene]) -> None:
        self.cd_symbols: set[str] = set()
        self._ids: dict[str, str] = {}
        self._names: list[dict[str, tuple[str, ...]]] = [{} for _ in Evidence]
        for gene in genes:
            self._ids |= {stable: gene.symbol for stable in (gene.entrez_id, gene.ensembl_id, gene.hgnc_id) if stable}
            if gene.is_cd:
                self.cd_symbols.add(gene.symbol)
            ways = (gene.symbol,), gene.cd_names, gene.previous_symbols, gene.aliases
            for known, names in zip(self._names[Evidence.SYMBOL :], ways, strict=True):
                for key in set(map(_key, names)):
                    known[key] = (*known.get(key, ()), gene.symbol)
        for marker, symbols in built_in_markers().items():
            if all(symbol in self._names[Evidence.SYMBOL] for symbol in symbols):
                evidence = Evidence.CD_NAME if len(symbols) > 1 else Evidence.ALIAS  # "CD3" is three genes, no alias
                self._names[evidence].setdefault(_key(marker), tuple(symbols))

    @property
    def knows_ids(self) -> bool:
        return bool(self._ids)

    def find(self, identifiers: Iterable[str], *, numbers_are_entrez: bool = True) -> Match | None:
        """The surest match among one row's identifiers. `JAG1|182` is two of them."""
        best = None
        for identifier in identifiers:
            if identifier.startswith("ENSG") and (symbol := self._ids.get(identifier.partition(".")[0])):
                return Match((symbol,), Evidence.ID)  # the commonest kind needs no more
            parts = _PARTS.split(identifier.upper())
            for part in parts:
                match = self._find(part, numbers_are_entrez or len(parts) > 1)
                if match and (
                    best is None or (match.evidence, len(match.symbols)) < (best.evidence, len(best.symbols))
                ):
                    best = match
        return best

    def _find(self, name: str, numbers_are_entrez: bool) -> Match | None:
        if stable := _ENSEMBL.fullmatch(name) or _ENTREZ.fullmatch(name):
            name = stable[1]
        elif name.removesuffix(".0").isdecimal():
            name = name.removesuffix(".0") if numbers_are_entrez else ""
        if name in self._ids:
            return Match((self._ids[name],), Evidence.ID)
        if stable or not name:
            return None
        if len(several := _SEVERAL.split(name)) > 1:
            several = list(dict.fromkeys(part for part in several if part and not _NESTED.match(part)))
            if len(several) == 1:
                return self._find(several[0], numbers_are_entrez)
            known = any(self._find(part, numbers_are_entrez) for part in several)
            return Match(several, Evidence.SYMBOL) if known else None
        key = _key(name)
        for evidence in Evidence:
            if symbols := self._names[evidence].get(key):
                return Match(symbols, evidence)
        if halves := _TWO_NAMES.fullmatch(name):
            first, second = (self._find(half, numbers_are_entrez=True) for half in halves.groups())
            if first and second and len(shared := set(first.symbols) & set(second.symbols)) == 1:
                return Match(tuple(shared), min(first.evidence, second.evidence))
        return None


def _key(name: str) -> str:
    """R writes `HLA.DRA`; `CDw199` is the provisional name of CD199."""
    return name.upper().replace("CDW", "CD").replace("CD ", "CD").replace(".", "-").replace("_", "-").replace(" ", "-")


def holds_entrez_ids(identifiers: Sequence[str]) -> bool:
    """Bare numbers name genes only where a column holds nothing else, and they do not merely count its rows."""
    numbers = [int(text) for text in identifiers if text.isdecimal() and len(text) < 12]
    counting = len(numbers) > 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return len(numbers) > 0.8 * len(identifiers) and not counting


def is_probe(identifier: str) -> bool:
    return bool(_PROBE.fullmatch(identifier.upper()))


@dataclass
class Assignment:
    """The gene of each row, gathered while the rows are read."""

    index: GeneIndex
    platform: Mapping[str, Sequence[str]]  # what each probe measures
    count: int = 0
    problems: list[Problem] = field(default_factory=list)
    _kept: int = 0
    _symbols: dict[str, str] = field(default_factory=dict)  # by identifier
    _candidates: dict[str, Sequence[str]] = field(default_factory=dict)  # of the ambiguous ones
    _rows: dict[str, list[tuple[Evidence, int, str, str]]] = field(default_factory=lambda: defaultdict(list))

    def add(self, place: str, identifiers: Sequence[str], *, numbers_are_entrez: bool) -> bool:
        """Whether the row names one gene, and so is to be kept."""
        self.count += 1
        shown = next(filter(None, identifiers), "")
        if shown in self.platform:
            match = self.index.find(self.platform[shown])
        else:
            match = self.index.find(identifiers, numbers_are_entrez=numbers_are_entrez)
        if match is None:
            stem, _, number = shown.rpartition(".")
            if stem in self._symbols and number.isdecimal():  # R and pandas number a name that recurs: CD44, CD44.1
                symbol = self._symbols[stem]
                match = Match([symbol], next(evidence for evidence, _, _, name in self._rows[symbol] if name == stem))
        if match is None:
            dates = [text for text in identifiers if _is_date(text, numbers_are_entrez)]
            self.problems.append(Problem(place, dates[0], "date") if dates else Problem(place, shown, "unmatched"))
        elif len(match.symbols) > 1:
            self._candidates[shown] = match.symbols
            self.problems.append(Problem(place, shown, "ambiguous", f"could be {' or '.join(match.symbols[:6])}"))
        else:
            self._rows[match.symbols[0]].append((match.evidence, self._kept, place, shown))
            self._symbols[shown] = match.symbols[0]
            self._kept += 1
            return True
        return False

    def lost_cd_genes(self) -> list[str]:
        """The ambiguous identifiers that may mean a CD gene which no other row names."""
        lacking = self.index.cd_symbols - set(self._rows)
        return [shown for shown, symbols in self._candidates.items() if not lacking.isdisjoint(symbols)]

    def finish(self) -> dict[str, list[int]]:
        """Each gene's positions among the kept rows. Beside a gene's proper name, its alias is some other gene's."""
        genes = {}
        for symbol, rows in self._rows.items():
            surest = max(min(rows)[0], Evidence.CD_NAME)
            genes[symbol] = [position for evidence, position, _, _ in rows if evidence <= surest]
            for evidence, _, place, shown in rows:
                if evidence > surest:
                    detail = f"is another name of {symbol}, which has a row of its own"
                    self.problems.append(Problem(place, shown, "ambiguous", detail))
                elif evidence == Evidence.ALIAS and symbol in self.index.cd_symbols:
                    self.problems.append(Problem(place, shown, "alias", f"is read as {symbol}"))
        return genes


def _is_date(identifier: str, numbers_are_entrez: bool) -> bool:
    if identifier.isdecimal():
        return not numbers_are_entrez and len(identifier) == 5 and int(identifier) in _DAY_NUMBERS
    return bool(_DATE.fullmatch(identifier.upper()))
