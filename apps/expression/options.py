"""What a user can choose of an import of an expression matrix."""

from rest_framework import serializers

from apps.imports.options import ImportOptions
from apps.jobs.params import asked, optional

SCALES = [
    ("counts", "Read counts"),
    ("linear", "Linear: TPM, FPKM, RSEM, intensities"),
    ("log2", "log2"),
    ("ln", "Natural logarithm, ln"),
    ("log10", "log10"),
]
DUPLICATES = [("highest", "Keep the row with the highest mean"), ("mean", "Average them"), ("sum", "Add them up")]
ORIENTATIONS = [("rows", "Rows"), ("columns", "Columns")]


class MatrixOptions(ImportOptions):
    scale: str | None = asked(
        serializers.ChoiceField(SCALES, help_text="Recognised where the values leave no doubt.", **optional())
    )
    duplicates: str | None = asked(
        serializers.ChoiceField(
            DUPLICATES,
            label="Several rows of one gene",
            help_text="By default counts are added up, and on other scales the highest row is kept.",
            **optional(),
        )
    )
    genes_in: str | None = asked(serializers.ChoiceField(ORIENTATIONS, **optional(advanced=True)))
    platform: str | None = asked(
        serializers.CharField(
            label="Platform table",
            help_text="The file that gives each probe's gene, unless its header gives it away.",
            **optional(advanced=True),
        )
    )
    dataset: str | None = asked(
        serializers.CharField(
            max_length=190,
            label="Name of the matrix",
            help_text="By default, that of its file.",
            **optional(advanced=True),
        )
    )
