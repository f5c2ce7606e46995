"""File names and ids as people spell them."""

import hashlib
import re
import unicodedata

WORD = re.compile(r"\d+|[^\W\d_]+")
PLAIN_WORD = re.compile(
    r"(?i:sample|specimen|patient|subject|donor|case|control|tube|well|data|file|events|export|run|day|visit|plate"
    r"|aml|all|cll|cml|mds|normal|healthy|ctrl|bm|pbmc|marrow|blood|live|singlets?|stim|unstim|rep|batch|week|test)"
)


def words(text: str) -> tuple[str, ...]:
    """Runs of letters and of digits, without case or leading zeros: `P_007` and `p7` have the same words."""
    found = WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return tuple((word.lstrip("0") or "0") if word.isdecimal() else word for word in found)


def names_a_control(name: str) -> bool:
    """Whether a file is called like one that sets up the instrument or the gates, and describes no patient."""
    return (
        re.search(r"\b(unstained|fmo|beads|(stained|comp|compensation) controls?)\b", " ".join(words(name))) is not None
    )


def natural_order(text: str) -> list[tuple[int, str]]:
    return [(len(word) if word.isdecimal() else 1000, word) for word in words(text)]


def pseudonym(name: str, file_hash: str) -> str:
    """A sample's id, from the name of its file. Ids are shown to everyone, so a name that may be a person's is not."""
    # Letters that lead straight into a number, as in DC01, are a code.
    rest = re.sub(r"(?<![^\W\d_])[A-Za-z]{1,3}(?=\d)", " ", name)
    if name and all(len(word) == 1 or PLAIN_WORD.fullmatch(word) for word in re.findall(r"[^\W\d_]+", rest)):
        return name[:100]
    return "S-" + hashlib.sha256(file_hash.encode()).hexdigest()[:8]
