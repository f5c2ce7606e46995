"""Any supported file, or folder of files, into a stored matrix. Memory does not grow with the values."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import BinaryIO, NamedTuple

from cytocore.errors import InputError
from cytocore.expression import storage
from cytocore.expression.identifiers import Assignment, GeneIndex, Problem
from cytocore.expression.reading import geo
from cytocore.expression.reading.collector import Collector
from cytocore.expression.reading.single import SampleTables, find_columns
from cytocore.expression.reading.table import Shape, read_table
from cytocore.expression.scales import CENTRED, WHOLE_GENOME, is_centred
from cytocore.names import fold
from cytocore.progress import Progress, unreported
from cytocore.tables.lines import Lines, NoTable, open_lines
from cytocore.tables.values import few

_WIDEST_NORMALISED = 3  # the largest total of a sample over the smallest
_ENDINGS = re.compile(
    r"(?i)(\.(rna_seq|augmented_star_gene_counts|rsem|(normalized_)?results|htseq|counts?|fpkm(-uq|_tracking)?|sf"
    r"|tsv|txt|csv|tab|gz|xlsx?)|(^|\.)(genes?|isoforms)|(^|[._])(quant|abundance|gene_abund|featureCounts)"
    r"|[._]?ReadsPerGene\.out)*$"
)
# What Salmon, RSEM, kallisto, featureCounts and STAR write beside their results.
_BY_PRODUCT = re.compile(
    r"(^|/)aux_info/|\.stat/|\.isoforms\.|bs_abundance_\d|\.summary$|SJ\.out\.tab|Log\.(\w+\.)?out"
)


class Source(NamedTuple):
    name: str  # with its folders
    open: Callable[[], AbstractContextManager[BinaryIO]]


@dataclass(frozen=True)
class Options:
    scale: str = ""  # empty to recognise it
    duplicates: str = ""  # empty to add up counts, and else keep the highest row
    genes_in: str = "auto"
    platform: Source | None = None
    worksheet: str = ""  # empty for the largest


@dataclass
class Reading:
    format: str
    samples: list[str]
    index: storage.MatrixIndex  # to be written behind the values, once the library sizes are settled
    rows: int  # all that the source holds
    genes: list[str]  # those of the index's features that the catalog knows
    cd_genes: int
    problems: list[Problem]
    annotations: dict[str, dict[str, str]]  # by sample, then by name
    notes: list[str]
    files: dict[str, str]  # the file of each sample, where each has its own
    skipped: dict[str, str]  # the reason for each file

    def with_library_sizes(self, given: Mapping[str, float]) -> storage.MatrixIndex:
        """Counts are scaled by their sample's total over all genes, which a subset of genes cannot tell."""
        if self.index.conversion.scale != "counts":
            return self.index
        if not given and self.rows < WHOLE_GENOME and self.cd_genes > self.rows / 2:
            raise InputError(
                f"Counts of only {self.rows:,} genes do not tell how deeply each sample was sequenced. Import the "
                "counts of all genes, or add a column library_size to the sheet. If they are normalised already, "
                "choose the scale linear.",
                field="scale",
            )
        sizes = [given.get(sample, 0) for sample in self.samples] if given else self.index.library_sizes
        for sample, size, total in zip(self.samples, sizes, self.index.library_sizes, strict=True):
            if size <= 0 or size < 0.999 * total:
                cause = "no library size, or one below its own counts" if given else "no counts at all"
                raise InputError(f"Sample {sample} has {cause}. Correct it, or remove the sample.")
        return replace(self.index, library_sizes=sizes)


def read_matrix(
    sources: Sequence[Source], genes: GeneIndex, values: BinaryIO, options: Options, progress: Progress = unreported
) -> Reading:
    """Writes the values to `values`. A row that names no gene of the catalog is a feature under its own identifier."""
    platform: dict[str, list[str]] = {}
    if options.platform:
        with _opened(options.platform) as lines:
            platform = geo.read_platform(lines)
    collector = Collector(values, Assignment(genes, platform))
    summed_up = {source.name.replace("quant.genes.sf", "quant.sf") for source in sources if ".genes.sf" in source.name}
    results = [each for each in sources if not (_BY_PRODUCT.search(each.name) or each.name in summed_up)] or sources
    if len(results) > 1:
        _read_folder(results, collector, options.scale, progress)
    else:
        with _opened(results[0], progress, options.worksheet) as lines:
            _read_file(results[0].name, lines, collector, options)
    read = set(collector.files.values()) or {results[0].name}
    unread = sorted(source.name for source in sources if source.name not in read)
    return _finish(collector, options, dict.fromkeys(unread, "It is no table of one sample's genes."))


def _read_folder(sources: Sequence[Source], collector: Collector, scale: str, progress: Progress) -> None:
    collector.format, tables = "One file a sample", SampleTables(collector)
    for done, (source, name) in enumerate(zip(sources, _sample_names([each.name for each in sources]), strict=True)):
        with suppress(NoTable), _opened(source) as lines:
            if columns := find_columns(lines, any_name=True, scale=scale):
                tables.add(name, lines, columns)
                collector.files[name] = source.name
        progress((done + 1) / len(sources))
    if not collector.files:
        raise InputError(
            f"None of the {len(sources)} files is a table of one sample's genes. "
            "Import one matrix at a time, and give sheets and platform tables as such."
        )


@contextmanager
def _opened(source: Source, progress: Progress = unreported, worksheet: str = "") -> Iterator[Lines]:
    try:
        with source.open() as file, open_lines(file, progress, worksheet=worksheet) as lines:
            yield lines
    except InputError as error:
        raise type(error)(f"{source.name}: {error}", field=error.field) from error


def _read_file(name: str, lines: Lines, collector: Collector, options: Options) -> None:
    collector.notes += lines.notes
    head = lines.peek()
    start = head[0][1].lstrip('"\ufeff').lower() if head else ""
    if start.startswith(("!series_", "!sample_")):
        geo.read_series_matrix(lines, collector)
    elif start.startswith("^"):
        geo.read_soft(lines, collector)
    elif re.match(r"#1\.[23]\b", start):
        _read_gct(lines, collector)
    elif columns := find_columns(lines, any_name=False, scale=options.scale):
        collector.format = "One file a sample"
        (sample,) = _sample_names([name])
        SampleTables(collector).add(sample, lines, columns)
        collector.files[sample] = name
    else:
        collector.format = "cBioPortal" if start.startswith("hugo_symbol") else "Table"
        read_table(lines, collector, Shape(options.genes_in))


def _read_gct(lines: Lines, collector: Collector) -> None:
    collector.format = "GCT"
    next(iter(lines))
    sizes = [int(size) for size in re.findall(r"\d{1,9}", next(iter(lines), (0, ""))[1])]
    if len(sizes) not in (2, 4):
        raise InputError("The second line of a GCT file gives its numbers of rows and columns, and this one does not.")
    rows, samples, label_columns, label_rows = sizes if len(sizes) == 4 else (*sizes, 1, 0)
    read_table(lines, collector, Shape("rows", 1 + label_columns, label_rows))
    found = collector.assignment.count + len(collector.left_out)
    if (found, len(collector.samples)) != (rows, samples):
        raise InputError(
            f"The file announces {rows:,} rows of {samples:,} samples, but holds {found:,} of "
            f"{len(collector.samples):,}. Check that it is complete, or correct its second line."
        )


def _sample_names(paths: Sequence[str]) -> list[str]:
    """After the files or, where those share a name or have only a program's, after the folders that differ."""
    names = [_ENDINGS.sub("", path.rpartition("/")[2]) for path in paths]
    folders = [path.split("/")[:-1] for path in paths]
    shared, uses = set(folders[0]).intersection(*folders), Counter(names)
    for at, own in enumerate(folders):
        if not names[at] or uses[names[at]] > 1:
            names[at] = "/".join([part for part in own if part not in shared] or own[-1:]) or names[at] or paths[at]
    return names


def _finish(collector: Collector, options: Options, skipped: dict[str, str]) -> Reading:
    assignment, samples = collector.assignment, collector.samples
    if not (samples and assignment.count):
        raise InputError("The table holds no values.")
    if repeated := [name for name, uses in Counter(map(fold, samples)).items() if uses > 1]:
        name = next(sample for sample in samples if fold(sample) == repeated[0])
        raise InputError(f'Two samples are named "{name}". Rename or remove one of them.')
    collector.leave_out_totals()
    genes, others = assignment.finish()
    if not genes:
        _check_identifiers(assignment)
    scale = options.scale or collector.scale or collector.profile.recognise(assignment.count)
    adds_up = scale == "counts" or assignment.transcripts > assignment.count / 2
    index = storage.MatrixIndex(
        len(samples),
        assignment.count,
        collector.by_sample,
        genes | others,
        collector.profile.conversion(scale),
        options.duplicates or ("sum" if adds_up else "highest"),
        collector.library_sizes.tolist() if scale == "counts" else [1.0] * len(samples),
    )
    if scale == "counts" and not (options.duplicates or assignment.transcripts):
        index = storage.without_copies(collector.file, index)
    notes = collector.notes + _doubts(collector, index)
    cd_genes = len(assignment.index.cd_symbols & set(genes))
    annotations = {sample: collector.annotations[sample] for sample in samples if collector.annotations[sample]}
    found = assignment.count, list(genes), cd_genes, assignment.problems
    return Reading(collector.format, samples, index, *found, annotations, notes, collector.files, skipped)


def _check_identifiers(assignment: Assignment) -> None:
    """None of them names a gene. That is right for probes, unless something is amiss."""
    names = [problem.identifier for problem in assignment.problems]
    if all(re.fullmatch(r"(-?\d*[.,]\d+|\d?)", name) for name in names[:100]):
        raise InputError("No column names the genes. Put their symbols or ids in the first column.")
    examples = ", ".join(f'"{name[:30]}"' for name in names[len(names) // 2 :][:3])
    start = f"None of the {len(names):,} identifiers, such as {examples}, names a gene of the catalog."
    if assignment.platform and assignment.platform.keys().isdisjoint(names):
        raise InputError(f"{start} Check that the platform table belongs to this matrix.")


def _doubts(collector: Collector, index: storage.MatrixIndex) -> list[str]:
    doubts = collector.profile.doubts(index.conversion, collector.assignment.count)
    if collector.left_out:
        doubts.append(f"These rows are summaries or describe samples, and were left out: {few(collector.left_out)}.")
    if conflicts := [f"{p.place} {p.detail}" for p in collector.assignment.problems if p.kind == "conflict"]:
        doubts.append(f"Identifiers contradict each other: {few(conflicts)}.")
    if lost := collector.assignment.lost_cd_genes():
        doubts.append(f"These identifiers may mean CD genes, but are ambiguous and count as no gene: {few(lost)}.")
    if collector.assignment.platform and collector.assignment.matched < collector.assignment.count / 5:
        doubts.append("The platform table gives a gene for few of the probes. Check that it belongs to this matrix.")
    if empty := [name for name, total in zip(collector.samples, collector.library_sizes, strict=False) if not total]:
        doubts.append(f"These samples hold only zeros or empty cells, so analyses will leave them out: {few(empty)}.")
    if index.conversion.scale == "counts" and collector.assignment.count < WHOLE_GENOME:
        doubts.append(
            f"The counts cover only {collector.assignment.count:,} genes. Unless the sheet has a column library_size, "
            "counts per million refer to their total."
        )
    if index.conversion.scale == "linear" and collector.assignment.count >= WHOLE_GENOME:
        totals = [total for total in collector.library_sizes if total > 0]
        if totals and max(totals) > _WIDEST_NORMALISED * min(totals):
            doubts.append(
                f"The samples' totals differ {max(totals) / min(totals):.0f}-fold, so the values seem not to be "
                "normalised. If they are estimated counts, as Salmon's and kallisto's are, choose the scale counts."
            )
    if collector.profile.least < 0 and is_centred(
        storage.read_rows(collector.file, index, range(index.row_count)[:300])
    ):
        doubts.append(CENTRED)
    return doubts
