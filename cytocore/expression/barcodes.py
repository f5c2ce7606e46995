"""TCGA and TARGET barcodes, which come with dashes, dots or underscores, and cut off after any part."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cytocore.tables.roles import is_label
from cytocore.tables.sheets import SheetRow

NORMAL_TISSUE = "These samples are normal tissue, and take no label from their patients: {}."

_BARCODES = [
    re.compile(rf"(?i)({program})[-._ ]?([A-Z0-9]{{2}})[-._ ]?([A-Z0-9]{{{size}}})((?:[-._ ][A-Z0-9]+)*)")
    for program, size in (("TCGA", 4), ("TARGET", "6,12"))
]
# The sample type codes of the NCI's Genomic Data Commons.
_SAMPLE_TYPES = {
    "01": "primary tumour",
    "02": "recurrent tumour",
    "03": "primary blood cancer, peripheral blood",
    "04": "recurrent blood cancer, bone marrow",
    "05": "new primary tumour",
    "06": "metastasis",
    "09": "primary blood cancer, bone marrow",
    "10": "normal blood",
    "11": "normal solid tissue",
    "12": "normal buccal cells",
    "13": "normal EBV-immortalised cells",
    "14": "normal bone marrow",
    "40": "recurrent blood cancer, peripheral blood",
    "41": "blood cancer after treatment, bone marrow",
    "42": "blood cancer after treatment, peripheral blood",
    "50": "cell line",
}
_OF_THE_TUMOUR = re.compile(r"(?i)cancer|tumou?r|leuka?emia|histolog|morpholog|cytogenet|fusion|mutation|risk|stage")


def _parts(text: str) -> list[str]:
    """Program, site, participant, then any of sample and vial, portion, plate and centre. None of another id."""
    found = next(filter(None, (barcode.fullmatch(text) for barcode in _BARCODES)), None)
    return re.findall("[A-Z0-9]+", " ".join(found.groups()).upper()) if found else []


def standard_barcode(text: str) -> str:
    """`tcga.ab.2856.03a` as `TCGA-AB-2856-03A`. Other ids are left as they are."""
    return "-".join(_parts(text)) or text


def patient_barcode(text: str) -> str:
    """`TCGA-AB-2856`, or nothing for another id."""
    return "-".join(_parts(text)[:3])


def sample_barcode(text: str) -> str:
    """`TCGA-AB-2856-03`: the patient and the kind of tissue, without vial, portion or plate."""
    return "-".join(filter(None, [patient_barcode(text), _type_code(text)])) or text


def sample_type(text: str) -> str:
    """In words; nothing for another id, or for a patient's barcode."""
    code = _type_code(text)
    return _SAMPLE_TYPES.get(code, f"type {code}") if code.isdecimal() else ""


def is_normal_tissue(text: str) -> bool:
    return "10" <= _type_code(text) <= "19"


def without_tumour_labels(sample: str, row: SheetRow) -> SheetRow:
    """A row about a patient names their disease, which is not true of their normal tissue."""
    if not is_normal_tissue(sample) or sample_type(row.sample):
        return row
    kept = [name for name in row.values if not (is_label(name) or _OF_THE_TUMOUR.search(name))]
    return replace(row, values={name: row.values[name] for name in kept})


def _type_code(text: str) -> str:
    """TARGET may put words before it: `TARGET-20-PAYGWX-Unsorted-09A-01R`."""
    return next((part[:2] for part in _parts(text)[3:] if part[:2].isdecimal()), "")


def sample_ids(names: Sequence[str]) -> list[str]:
    """Barcodes cut to their sample, unless two aliquots of one sample must stay apart."""
    uses = Counter(map(sample_barcode, names))
    return [sample_barcode(name) if uses[sample_barcode(name)] == 1 else standard_barcode(name) for name in names]
