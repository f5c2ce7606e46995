"""What the name of a column says about its use."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import product

ID_ROLES = ("file", "patient", "sample", "tube")
ROLES = (*ID_ROLES, "annotation", "feature", "skip")

SUMMARY = "total|sum|mean|average|avg|median|sd|std|st(andar)?d?dev(iation)?|var(iance)?|sem|cv|iqr|m(in|ax)(imum)?"
# The `name_key` of a column that sums up or compares the samples beside it.
OVER_SAMPLES = re.compile(
    rf"(row|base|grand)?({SUMMARY})s?|log2?(fc|foldchange)|foldchange|lfcse|stat|(adj)?[pq]val(ue)?|padj|fdr|logcpm|aveexpr"
)

_ID_STEMS = {
    "file": "file fcs fcsfile lmd lmdfile datafile csvfile fil path datei fcsdatei fichier archivo",
    "patient": "patient subject individual participant donor case person pat pt subj patienten paciente paziente",
    "sample": "sample specimen biosample probe proben echantillon muestra campione geoaccession",
    "tube": "tube paneltube stain rohrchen tubo",
}
_PATIENT_CODES = "pid upn pseudonym usubjid bcrpatientbarcode casesubmitterid usi targetusi"
# In order of preference: a "Patient ID" is a better id than a "Patient".
_ID_ENDINGS = ["id", "identifier", "code", "barcode", "number", "no", "nr", "num", "nummer", "n", "", "name", "path"]
_ID_NAMES = {
    stem + ending: (role, rank)
    for role, stems in _ID_STEMS.items()
    for rank, (stem, ending) in enumerate(product(stems.split(), _ID_ENDINGS))
} | dict.fromkeys(_PATIENT_CODES.split(), ("patient", 1000))
_ID_NAMES["filename"] = "file", -1  # beside it, GDC's "File ID" names a folder

_PERSONAL = re.compile(
    r"\b(dob|d o b|born|mrn|ssn|nhs|address|street|postcode|zip|e ?mail|(tele)?phone|initials|nom|prenom|geb)\b"
    r"|birth|geburt|naissance|nacimiento|nascita|apellido|cognome|medical record|social security|insurance"
    r"|\bhospital (no|number|id)\b|^(nombre|nome)$"
    r"|\b(sur|fore|vor|nach|first|last|full|given|family|middle|maiden) ?names?\b"
    r"|\b(patient(en)?|pat|pt|subject|donor|participant|person) ?(s )?names?\b"
    r"|^names?( of\b.*)?$"
)
_LABEL = re.compile(
    r"\b(label|diagnos(is|e|tic|tico|i)|dx|class|klasse|condition|group|groupe|gruppe|grupo|status|outcome|disease"
    r"|subtype|response|target|y|fab|phenotype)\b"
)
_BATCH = re.compile(r"\b(batch|site|cent(er|re)|plate|run|instrument|split|fold|cohort|sex|gender|stage|grade|arm)\b")
_CLINICAL = re.compile(r"\b(age|date|years?|months?|days?|weeks?|survival|os|dfs|efs|bmi|weight|height|replicate)\b")
_NUMBERING = re.compile(r"\b(id|identifier|barcode|accession)\b|\b(no|nr|code)$|^(index|row|number|unnamed \d+)$")
# Of a gate or a marker, whatever its other words. Kaluza's "Y-Med" is no label.
_STATISTIC = re.compile(r"[:/|%]|\bcd ?\d|\b(mfi|freq|cells|events)\b|^y[- ](\w?mean|med|median|mode|cv|stdev)$")
_DRAW = re.compile(
    r"(visit|time ?point|draw|day|week|(draw|sample|sampling|collection) date)( (id|no|number))?"
    r"|(tissue|material|compartment)( type)?|(sample|specimen)( (type|source))?|stim(ulation|ulus)?"
)


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """`FCSFileName`, `fcs_file_name` and `FCS file name` all give "fcs file name"."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", plain)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def usual_role(name: str) -> tuple[str, int] | None:
    """The id that a column of this name usually holds, and the name's rank among that id's names."""
    parts = words(name).split()
    # "ID patient" and "No. sample" are as usual as the other order.
    return _ID_NAMES.get("".join(parts)) or _ID_NAMES.get("".join(parts[1:] + parts[:1]))


def names_an_id(cells: Iterable[str]) -> bool:
    return any(usual_role(cell) or words(cell) == "id" for cell in cells)


def is_personal(name: str) -> bool:
    return bool(_PERSONAL.search(words(name)))


def is_about_patient(name: str) -> bool:
    found = usual_role(name)
    return found is not None and found[0] == "patient"


def names_folders(name: str) -> bool:
    return bool(re.fullmatch(r"(sub ?|data |fcs )?(folder|directory|dir|path|ordner|dossier)( name)?", words(name)))


def names_files(name: str) -> bool:
    return bool(re.search(r"\b(file(name)?\d*|path)\b", words(name)))


def is_label(name: str) -> bool:
    return bool(_LABEL.search(words(name)))


def holds_classes(name: str) -> bool:
    return is_label(name) or bool(_BATCH.search(words(name)))


def is_numbering(name: str) -> bool:
    return bool(_NUMBERING.search(words(name)) or usual_role(name))


def holds_dates(name: str) -> bool:
    return bool(re.search(r"\b(date|datum|drawn|collected|acquired)\b", words(name)))


def tells_draws_apart(name: str) -> bool:
    return bool(_DRAW.fullmatch(words(name)))


def describes_samples(name: str) -> bool:
    """Whether numbers under this name are facts about a sample rather than measurements of it."""
    if name.startswith("$"):  # an FCS keyword, such as the number of events acquired
        return True
    if _STATISTIC.search(name.casefold()):
        return False
    tests = (holds_classes, holds_dates, is_numbering, tells_draws_apart)
    return any(test(name) for test in tests) or bool(_CLINICAL.search(words(name)))
