from apps.imports.commands import ImportCommand


class Command(ImportCommand):
    help = "Add labels or other annotations from a sheet to the samples that a cohort already has."
    kind = "import_sheet"
    metavar = "SHEET"
