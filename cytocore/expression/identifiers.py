"""Which gene a row's identifiers mean."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from cytocore.errors import InputError
from cytocore.expression.genes import Gene, built_in_markers
from cytocore.tables.values import is_no_number

_ENSEMBL = re.compile(r"(ENSG\d{11})(?:[._].*)?")
_BARE_ENSEMBL = re.compile(r"(ENSG\d{11})(?:\.\d+)?")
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
_TRANSCRIPT = re.compile(r"ENST\d{11}|[NX][MR]_\d{6}|(?P<gene>[A-Z][\w-]+)-2\d\d$")  # or Ensembl's name: CD34-201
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
    rival: str = ""  # another gene, whose symbol stands beside this one's id


class Problem(NamedTuple):
    place: str  # "row 41"
    identifier: str
    kind: str  # unmatched, ambiguous, conflict, date, or alias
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
        matches = []
        for identifier in identifiers:
            if stable := _BARE_ENSEMBL.fullmatch(identifier):  # the commonest kind needs no more
                if symbol := self._ids.get(stable[1]):
                    matches.append(Match((symbol,), Evidence.ID))
                continue
            parts = _PARTS.split(identifier.upper())
            # A number among more parts is something else, such as the length in GENCODE's names of transcripts.
            entrez = len(parts) - parts.count("") <= 2 and (numbers_are_entrez or len(parts) > 1)
            matches += filter(None, (self._find(part, entrez) for part in parts))
        if len(matches) < 2:
            return matches[0] if matches else None
        best = min(matches, key=lambda match: (match.evidence, len(match.symbols)))
        if best.evidence != Evidence.ID:
            return best
        for other in matches:
            if other.evidence == Evidence.SYMBOL and len(other.symbols) == 1 and other.symbols != best.symbols:
                return best._replace(rival=other.symbols[0])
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


class _Row(NamedTuple):
    position: int
    place: str
    name: str  # its first identifier
    match: Match | None


@dataclass
class Assignment:
    """The gene of each row, gathered while the rows are read. A row without one keeps its own identifier."""

    index: GeneIndex
    platform: Mapping[str, Sequence[str]]  # what each probe measures
    count: int = 0
    matched: int = 0
    transcripts: int = 0
    problems: list[Problem] = field(default_factory=list)
    _matches: dict[str, Match] = field(default_factory=dict)  # by identifier
    _rows: dict[str, list[_Row]] = field(default_factory=lambda: defaultdict(list))  # by symbol
    _contested: list[tuple[_Row, str, str]] = field(default_factory=list)  # with the genes of their id and symbol
    _others: list[_Row] = field(default_factory=list)

    def add(self, place: str, identifiers: Sequence[str], *, numbers_are_entrez: bool) -> bool:
        """Whether the row names one gene."""
        name = next(filter(None, identifiers), "")
        if name in self.platform:
            match = self.index.find(self.platform[name])
        else:
            match = self.index.find(identifiers, numbers_are_entrez=numbers_are_entrez)
        stem, _, number = name.rpartition(".")
        if match is None and number.isdecimal():  # R and pandas number a name that recurs: CD44, CD44.1
            match = self._matches.get(stem)
        transcript = _TRANSCRIPT.match(name)
        if match is None and transcript and transcript["gene"]:
            match = self.index.find([transcript["gene"]])
        row = _Row(self.count, place, name, match)
        self.count += 1
        if transcript or (any(other.startswith("ENST") for other in identifiers[1:]) and not is_probe(name)):
            self.transcripts += 1
        if match and len(match.symbols) == 1:
            self._matches[name] = match
            self.matched += 1
            if match.rival:
                self._contested.append((row, match.symbols[0], match.rival))
            else:
                self._rows[match.symbols[0]].append(row)
            return True
        if match:
            self._leave(row, "ambiguous", f"could be {' or '.join(match.symbols[:6])}")
        elif dates := [text for text in identifiers if _is_date(text, numbers_are_entrez)]:
            self._leave(row._replace(name=dates[0]), "date")
        else:
            self._leave(row, "unmatched")
        return False

    def drop_last_unmatched(self) -> str:
        self.problems.pop()
        return self._others.pop().name

    def lost_cd_genes(self) -> list[str]:
        """The ambiguous identifiers that may mean a CD gene which no other row names."""
        lacking = self.index.cd_symbols - set(self._rows)
        return [row.name for row in self._others if row.match and not lacking.isdisjoint(row.match.symbols)]

    def finish(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        """The positions of each gene's rows, and of each other identifier's."""
        self._settle_conflicts()
        genes: dict[str, list[int]] = defaultdict(list)
        for symbol, rows in self._rows.items():
            evidences = [row.match.evidence for row in rows if row.match]
            surest = max(min(evidences), Evidence.CD_NAME)
            for row, evidence in zip(rows, evidences, strict=True):
                if evidence > surest:  # beside a gene's proper name, its alias is some other gene's
                    self._leave(row, "ambiguous", f"is another name of {symbol}, which has a row of its own")
                    continue
                genes[symbol].append(row.position)
                if evidence == Evidence.ALIAS and symbol in self.index.cd_symbols:
                    self.problems.append(Problem(row.place, row.name, "alias", f"is read as {symbol}"))
        others: dict[str, list[int]] = defaultdict(list)
        for row in self._others:
            if not row.name:
                continue
            is_shared = row.name in genes or is_no_number(row.name) or _DATE.fullmatch(row.name.upper())
            others[f"{row.name} ({row.place})" if is_shared else row.name].append(row.position)
        return dict(genes), dict(others)

    def _settle_conflicts(self) -> None:
        """An id outranks a symbol, unless its gene has a row that nothing contradicts."""
        if len(self._contested) > max(self.matched / 4, 2):
            row, by_id, by_symbol = self._contested[0]
            raise InputError(
                f"In {len(self._contested):,} rows the symbol and the id name different genes: {row.place} has the "
                f"symbol {by_symbol} and the id of {by_id}. Were the columns sorted apart? Remove the wrong one."
            )
        taken = set(self._rows)
        for row, by_id, by_symbol in self._contested:
            conflict = f"has the symbol {by_symbol} and the id of {by_id}"
            if gene := next((symbol for symbol in (by_id, by_symbol) if symbol not in taken), None):
                self._rows[gene].append(row)
                self.problems.append(Problem(row.place, row.name, "conflict", f"{conflict}; is read as {gene}"))
            else:
                self._leave(row, "conflict", f"{conflict}, and both have rows of their own")

    def _leave(self, row: _Row, kind: str, detail: str = "") -> None:
        self._others.append(row)
        self.problems.append(Problem(row.place, row.name, kind, detail))


def _is_date(identifier: str, numbers_are_entrez: bool) -> bool:
    if identifier.isdecimal():
        return not numbers_are_entrez and len(identifier) == 5 and int(identifier) in _DAY_NUMBERS
    return bool(_DATE.fullmatch(identifier.upper()))
