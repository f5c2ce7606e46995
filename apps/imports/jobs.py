"""The imports that need no later app: feature tables, and sheets alone."""

from typing import TYPE_CHECKING, Any

from rest_framework import serializers

from apps.imports.importer import Importer, ImportOptions
from apps.imports.models import Import, ImportFile
from apps.jobs.kinds import Work
from cytocore.errors import InputError

if TYPE_CHECKING:
    from apps.imports.destination import Destination


class FeatureOptions(ImportOptions):
    dataset = serializers.CharField(
        default=None,
        allow_null=True,
        max_length=200,
        label="Name of the table",
        help_text="By default, the cohort's table with the same features, or else the file's name.",
    )


class FeatureImport(Importer):
    name = "import_features"
    title = "Feature table"
    description = "Statistics exported from a gating program, with a row for each sample."
    data_hint = "One table: CSV, TSV, xlsx or xls"
    options = FeatureOptions

    def sheet_files(self, draft: Import) -> list[ImportFile]:
        return [*draft.data_files()[:1], *draft.sheet_files()]

    def columns(self, file: ImportFile, table: Any, roles: dict[str, str]) -> list[Any]:
        from cytocore.tables.features import feature_columns

        return super().columns(file, table, roles) if file.is_sheet else feature_columns(table, roles)

    def plan(self, draft: Import, work: Work) -> Any:
        from apps.imports.reading import read_tables
        from cytocore.tables.features import read_features
        from cytocore.tables.sheets import file_stem

        if (count := len(draft.data_files())) != 1:
            raise InputError(f"An import takes one feature table, and this has {count}. Import them one by one.")
        table, *sheets = read_tables(draft, self.sheet_files(draft))
        features = read_features(table, draft.options["columns"], sheets)
        # Everyone sees a table's name, and the file of one patient may be named after them.
        is_personal = len({row.patient_id for row in features.sheet.rows}) == 1
        return features, draft.cohort_name if is_personal else file_stem(table.name)

    def apply(self, destination: "Destination", plan: Any) -> str:
        from apps.imports.features import store_features

        return store_features(destination, *plan)


class SheetImport(Importer):
    name = "import_sheet"
    title = "Labels and annotations"
    description = "A sheet of labels or other facts for the samples that a cohort already has."

    def plan(self, draft: Import, work: Work) -> Any:
        from apps.imports.reading import read_sheet, read_tables

        return read_sheet(draft, read_tables(draft, draft.sheet_files()))

    def apply(self, destination: "Destination", plan: Any) -> str:
        from apps.imports.sheets import apply_sheet

        return apply_sheet(destination, plan)
