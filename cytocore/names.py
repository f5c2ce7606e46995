"""When two spellings are one name. `fold` is the only normaliser; the two keys loosen it for names and for ids."""

import re
import unicodedata
from functools import lru_cache

DASHES = str.maketrans("−–—‐‑", "-----")
GREEK = str.maketrans({"α": "a", "β": "b", "γ": "g", "δ": "d", "ε": "e", "κ": "kappa", "λ": "lambda"})


def fold(text: str) -> str:
    """Without what no reader takes for a difference: `AML`, `aml ` and `Aml.` are equal, `CD34+` and `CD34-` not."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(DASHES)
    key = " ".join(text.casefold().split())
    return key.removesuffix(".") or key


@lru_cache(maxsize=8192)
def name_key(name: str, separator: str = "") -> str:
    """Also without punctuation, which programs rewrite: `HLA DR` is `hla-dr`, and R's `FL1.A` is `FL1-A`."""
    return separator.join(re.findall(r"[^\W_]+", fold(name).translate(GREEK)))


def id_key(text: str) -> str:
    """Also without leading zeros, but each number stays one: `P-07` is `p7`, and `1-11` is not `11-1`."""
    parts = re.findall(r"\d+|[^\W\d_]+|[+]|-$", fold(text))
    return " ".join(part.lstrip("0") or "0" for part in parts) or text
