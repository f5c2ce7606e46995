"""The imports that need no later app: feature tables, and sheets alone."""

from typing import TYPE_CHECKING, NamedTuple

from apps.imports.importer import Importer
from apps.imports.models import Import, ImportFile
from apps.imports.options import FeatureOptions
from apps.jobs.kinds import Work
from cytocore.errors import InputError

if TYPE_CHECKING:
    from apps.imports.destination import Destination
    from cytocore.tables.columns import Column
    from cytocore.tables.features import Features
    from cytocore.tables.reading import Table
    from cytocore.tables.sheets import Sheet


class FeaturePlan(NamedTuple):
    parts: list[tuple[str, "Features"]]  # each with its study, where the table names one
    name: str


class FeatureImport(Importer[FeaturePlan]):
    name = "import_features"
    title = "Feature table"
    description = "Statistics exported from a gating program, with a row for each sample."
    data_hint = "One table: CSV, TSV, xlsx or xls"
    options = FeatureOptions

    def sheet_files(self, draft: Import) -> list[ImportFile]:
        return [*draft.data_files()[:1], *draft.sheet_files()]

    def columns(self, file: ImportFile, table: "Table", roles: dict[str, str]) -> list["Column"]:
        from cytocore.tables.features import feature_columns

        return super().columns(file, table, roles) if file.is_sheet else feature_columns(table, roles)

    def plan(self, draft: Import, work: Work) -> FeaturePlan:
        from apps.imports.reading import parts_of, read_tables
        from cytocore.tables.features import read_features
        from cytocore.tables.sheets import file_stem

        if len(files := draft.data_files()) != 1:
            raise InputError(f"An import takes one feature table, and this has {len(files)}. Import them one by one.")
        # A further worksheet continues the table if it has its columns, and is a sheet about it otherwise.
        worksheets = read_tables(draft, files)
        tables = [each for each in worksheets if set(each.columns) == set(worksheets[0].columns)]
        sheets = [*(each for each in worksheets if each not in tables), *read_tables(draft, draft.sheet_files())]
        parts = [part for table in tables for part in parts_of(draft, table)]
        read = [(part.study, read_features(part.table, part.roles, sheets)) for part in parts]
        # Everyone sees a table's name, and the file of one patient may be named after them.
        is_personal = len({row.patient_id for _, features in read for row in features.sheet.rows}) == 1
        return FeaturePlan(read, draft.cohort_name if is_personal else file_stem(files[0].name))

    def apply(self, destination: "Destination", plan: FeaturePlan) -> str:
        from apps.imports.features import store_features

        for study, features in plan.parts:
            destination.turn_to_study(study)
            stored = store_features(destination, features, plan.name)
        return stored


class SheetImport(Importer[list[tuple[str, "Sheet"]]]):
    name = "import_sheet"
    title = "Labels and annotations"
    description = "A sheet of labels or other facts for the samples that a cohort already has."

    def plan(self, draft: Import, work: Work) -> list[tuple[str, "Sheet"]]:
        from apps.imports.reading import parts_of, read_sheet, read_tables
        from cytocore.tables.sheets import read_sheets

        tables = read_tables(draft, draft.sheet_files())
        if len(tables) > 1:
            return [("", read_sheet(draft, tables))]
        return [(part.study, read_sheets([part.table], part.roles)) for part in parts_of(draft, tables[0])]

    def apply(self, destination: "Destination", plan: list[tuple[str, "Sheet"]]) -> str:
        from apps.imports.destination import plural
        from apps.imports.sheets import apply_sheet

        for study, sheet in plan:
            destination.turn_to_study(study)
            apply_sheet(destination, sheet)
        return plural(len({name for _, sheet in plan for name in sheet.kinds}), "annotation")
