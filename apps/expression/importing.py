"""Reads an import's matrix, and stores it with its samples."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from apps.catalog import services as catalog
from apps.core import bulk
from apps.expression.models import Matrix, Profile
from apps.expression.options import MatrixOptions
from apps.files import storage
from apps.files.models import StoredFile
from apps.imports.destination import Destination, plural
from apps.imports.models import Import, ImportFile
from apps.imports.reading import chosen_worksheets, read_tables
from cytocore.errors import InputError
from cytocore.expression.reading import people
from cytocore.expression.reading.geo import is_platform
from cytocore.expression.reading.matrices import Options, Reading, Source, read_matrix
from cytocore.expression.storage import DUPLICATE_RULES, copy_without, write_index
from cytocore.progress import Progress, portion
from cytocore.tables.lines import open_lines
from cytocore.tables.sheets import Sheet, SheetRow, read_sheets
from cytocore.tables.values import few

MOST_UNMATCHED_LISTED = 100_000
_PROBLEMS = {
    "date": "A spreadsheet made a date of this symbol",
    "ambiguous": "Ambiguous",
    "conflict": "Its symbol and its id name different genes",
    "alias": "Matched by an alias only",
    "unmatched": "Names no gene of the catalog",
}


@dataclass
class Plan:
    name: str
    reading: Reading
    values: Path  # a scratch file, in the stored format
    scratch: ExitStack  # closing it deletes that file
    sheet: Sheet
    rows: list[SheetRow]


def platform_file(draft: Import) -> ImportFile | None:
    """The file named as such; else a sheet, or one of two data files, with a platform's header."""
    if name := draft.options_as(MatrixOptions).platform:
        return draft.files.filter(name=name).select_related("stored").first()
    data = draft.data_files()
    return next(filter(_is_platform, [*draft.sheet_files(), *(data if len(data) == 2 else [])]), None)


def plan(draft: Import, progress: Progress) -> Plan:
    options, platform = draft.options_as(MatrixOptions), platform_file(draft)
    if options.platform and not platform:
        raise InputError(f'This import has no file "{options.platform}".', field="platform")
    files = [file for file in draft.data_files() if file != platform]
    if not files:
        raise InputError("Add the matrix, or the files of its samples.")
    tables = read_tables(draft, [file for file in draft.sheet_files() if file != platform])
    tables = list(map(people.with_standard_barcodes, tables)) if len(tables) > 1 else tables
    scratch = ExitStack()
    path = scratch.enter_context(storage.scratch_file())
    values = scratch.enter_context(path.open("w+b"))
    reading = read_matrix(
        list(map(_source, files)),
        catalog.gene_index(),
        values,
        Options(
            options.scale or "",
            options.duplicates or "",
            options.genes_in or "auto",
            _source(platform) if platform else None,
            next(iter(chosen_worksheets(draft, files[0])), ""),
        ),
        portion(progress, 0, 0.9),
    )
    own = people.own_table(reading, files[0].name)
    roles = options.columns
    for_sheets = {column: role for column, role in roles.items() if not own or column not in own.columns[1:]}
    for_sheets |= {column: role for column, role in roles.items() if any(column in table.columns for table in tables)}
    if for_sheets and not tables:
        raise InputError(f'No sheet has a column "{next(iter(for_sheets))}".', field="columns")
    sheet = read_sheets(tables, for_sheets) if tables else Sheet()
    rows = people.identify(reading, sheet, own, roles)
    write_index(values, reading.with_library_sizes(people.library_sizes(reading, rows)))
    values.flush()
    # A file of one sample may be named after its patient.
    is_personal = reading.files or len({row.patient_id for row in rows}) == 1
    stem = draft.cohort_name if is_personal else re.sub(r"(\.\w{2,4}){1,2}$", "", files[0].name.rpartition("/")[2])
    return Plan(options.dataset or stem[:190] or "matrix", reading, path, scratch, sheet, rows)


def apply(destination: Destination, plan: Plan) -> str:
    reading = plan.reading
    with plan.scratch, ThreadPoolExecutor(1) as background:
        measure = background.submit(storage.measure, storage.opener(plan.values))
        samples = destination.register(plan.sheet, plan.rows)
        positions = {
            samples[row.sample_id]: position for position, row in enumerate(plan.rows) if row.sample_id in samples
        }
        _store(destination, plan, positions, measure.result())
    _report(destination, reading)
    genes = f"{plural(len(reading.genes), 'gene')} ({reading.cd_genes} with CD names)"
    others = len(reading.index.genes) - len(reading.genes)
    return f"{genes} and {plural(others, 'other feature')}" if others else genes


def _store(destination: Destination, plan: Plan, positions: dict[int, int], measure: tuple[str, int]) -> None:
    index = plan.reading.index
    current = Matrix.objects.filter(project=destination.project, current=True)
    of_these_samples = current.filter(pk__in=Profile.objects.filter(sample__in=positions).values("matrix"))
    earlier = of_these_samples.filter(name__iexact=plan.name).first()
    for twin in of_these_samples.filter(sha256=measure[0]):
        if dict(twin.profiles.values_list("sample", "position")) == positions:
            destination.warn(f'This matrix was imported before, as "{twin}".')
            return
    if earlier:
        destination.settle([f'These samples have a matrix "{earlier}" already, with other values, genes or samples.'])
        if destination.conflicts == "keep":
            return
        current.filter(pk=earlier.pk).update(current=False)
    names = (plan.name if number == 1 else f"{plan.name} ({number})" for number in count(1))
    stored = _store_admitted(destination, plan, set(positions.values()), measure)
    matrix = Matrix.objects.create(
        project=destination.project,
        name=next(name for name in names if not current.filter(name__iexact=name).exists()),
        file=stored,
        sha256=measure[0],
        format=plan.reading.format,
        scale=index.conversion.scale,
        preparation=_preparation(plan.reading),
        catalog=catalog.edition(),
        samples=len(positions),
        genes=len(index.genes),
        cd_genes=plan.reading.cd_genes,
    )
    columns = {"sample_id": list(positions), "position": list(positions.values())}
    bulk.insert(Profile, project_id=matrix.project_id, matrix_id=matrix.pk, **columns)


def _store_admitted(destination: Destination, plan: Plan, admitted: set[int], measure: tuple[str, int]) -> StoredFile:
    if len(admitted) == len(plan.rows):
        return destination.store(plan.values, measure)
    with storage.scratch_file() as path:
        with plan.values.open("rb") as original, path.open("w+b") as copy:
            copy_without(original, copy, set(range(len(plan.rows))) - admitted)
        return destination.store(path, storage.measure(storage.opener(path)))


def _preparation(reading: Reading) -> str:
    has_duplicates = any(len(rows) > 1 for rows in reading.index.genes.values())
    rule = [DUPLICATE_RULES[reading.index.duplicates]] if has_duplicates else []
    return " ".join([reading.index.conversion.describe(), *rule])


def _report(destination: Destination, reading: Reading) -> None:
    index, kinds = reading.index, Counter(problem.kind for problem in reading.problems)
    matched = sum(len(index.genes[gene]) for gene in reading.genes)
    others = f"{kinds['unmatched']:,} unmatched, {kinds['ambiguous']:,} ambiguous, {kinds['date']:,} dates"
    facts = [
        ["Format", reading.format],
        ["Identifiers", f"{reading.rows:,}, of which {matched:,} name a gene"],
        ["Genes with several rows", f"{sum(len(rows) > 1 for rows in index.genes.values()):,}"],
        ["Kept under their own names", others],
        ["Values", _preparation(reading)],
    ]
    destination.table("matrix", "The matrix", ["Property", "Found"], facts, in_summary=True)
    destination.tables.insert(0, destination.tables.pop())
    for note in reading.notes:
        destination.warn(note)
    if dates := [f"{each.identifier} ({each.place})" for each in reading.problems if each.kind == "date"]:
        destination.warn(f"A spreadsheet turned gene symbols into dates, which count as no gene: {few(dates)}.")
    if kinds["unmatched"] and not catalog.gene_index().knows_ids:
        destination.warn(
            f"{kinds['unmatched']:,} identifiers are features under their own names, since the catalog knows only the "
            "CD genes by their current symbols. To match symbols and ids, load HGNC's table and import again."
        )
    if not reading.genes:
        destination.warn(
            "No identifier names a gene, so the rows are features under their own names. "
            "If they are probes and you need their genes, import again with the platform's table."
        )
    elif not reading.cd_genes:
        destination.warn("The matrix holds no CD gene, so an analysis will need a gene set or all genes.")
    problems = sorted(reading.problems, key=lambda problem: list(_PROBLEMS).index(problem.kind))
    rows = [
        [each.place, each.identifier, _PROBLEMS[each.kind], each.detail] for each in problems[:MOST_UNMATCHED_LISTED]
    ]
    if rows:
        destination.table("identifiers", "Identifiers to check", ["Place", "Identifier", "Outcome", "Why"], rows)
    if reading.skipped:
        destination.warn(
            f"{plural(len(reading.skipped), 'file')} held no sample's genes: {few(list(reading.skipped))}."
        )
    if reading.files:
        outcomes = [[file, "Imported"] for file in reading.files.values()] + list(map(list, reading.skipped.items()))
        destination.table("files", "Files", ["File", "Outcome"], outcomes)


def _source(file: ImportFile) -> Source:
    return Source(file.name, lambda: storage.local_path(file.stored.key).open("rb"))


def _is_platform(file: ImportFile) -> bool:
    try:
        with _source(file).open() as content, open_lines(content) as lines:
            return is_platform(lines)
    except InputError:  # the reader of its own kind says what is wrong with it
        return False
