"""TCGA barcodes, which come with dashes, dots or underscores, and cut off after any part."""

import re
from collections import Counter
from collections.abc import Sequence

_BARCODE = re.compile(r"(?i)TCGA[-._ ]?([A-Z0-9]{2})[-._ ]?([A-Z0-9]{4})((?:[-._ ][A-Z0-9]+)*)")


def standard_barcode(text: str) -> str:
    """`tcga.ab.2856.03a` as `TCGA-AB-2856-03A`. Any other id is left as it is."""
    parts = _BARCODE.fullmatch(text)
    return re.sub("[._ ]", "-", f"TCGA-{parts[1]}-{parts[2]}{parts[3]}").upper() if parts else text


def patient_barcode(text: str) -> str:
    """`TCGA-AB-2856`, or nothing for another id."""
    return standard_barcode(text)[:12] if _BARCODE.fullmatch(text) else ""


def sample_barcode(text: str) -> str:
    """`TCGA-AB-2856-03`: the patient and the kind of tissue, without vial, portion or plate."""
    return standard_barcode(text)[:15] if _BARCODE.fullmatch(text) else text


def sample_ids(names: Sequence[str]) -> list[str]:
    """Barcodes cut to their sample, unless two aliquots of one sample must stay apart."""
    uses = Counter(map(sample_barcode, names))
    return [sample_barcode(name) if uses[sample_barcode(name)] == 1 else standard_barcode(name) for name in names]
