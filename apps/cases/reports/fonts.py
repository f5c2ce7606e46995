"""Users' text in a PDF: it stays text, and no letter of it vanishes."""

import threading
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from xml.sax.saxutils import escape

import matplotlib
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFError, TTFont

REGULAR, BOLD = "DejaVuSans", "DejaVuSans-Bold"
lock = threading.Lock()  # ReportLab's fonts are global, and are read while a PDF is written

for _name in (REGULAR, BOLD):  # they come with matplotlib, and have the Latin, Greek and Cyrillic scripts, and more
    pdfmetrics.registerFont(TTFont(_name, Path(matplotlib.get_data_path()) / "fonts" / "ttf" / f"{_name}.ttf"))
pdfmetrics.registerFontFamily(REGULAR, normal=REGULAR, bold=BOLD)


def markup(text: str) -> str:
    """For a Paragraph. A letter that no font of this host has is written as its number, such as [U+60A3]."""
    runs = []
    for font, letters in groupby(text.replace("\r\n", "\n").replace("\t", " "), key=_font_with):
        run = "".join(letters)
        if font is None:
            runs.append("".join(f"[U+{ord(letter):04X}]" for letter in run))
        else:
            runs.append(escape(run) if font == REGULAR else f'<font name="{font}">{escape(run)}</font>')
    return "".join(runs).replace("\n", "<br/>")


@cache
def _font_with(letter: str) -> str | None:
    if letter == "\n" or all(ord(letter) in pdfmetrics.getFont(name).face.charToGlyph for name in (REGULAR, BOLD)):
        return REGULAR
    if letter.isprintable():
        for path, letters in _installed_fonts():
            if ord(letter) in letters and (name := _registered(path)):
                return name
    return None


@cache
def _installed_fonts() -> list[tuple[str, set[int]]]:
    from matplotlib.font_manager import findSystemFonts
    from matplotlib.ft2font import FT2Font

    fonts = []
    for path in sorted(findSystemFonts(), key=lambda path: ("Bold" in path or "Italic" in path, path)):
        with suppress(RuntimeError, OSError):
            fonts.append((path, set(FT2Font(path).get_charmap())))
    return fonts


@cache
def _registered(path: str) -> str | None:
    name = f"installed-{len(pdfmetrics.getRegisteredFontNames())}"
    try:
        pdfmetrics.registerFont(TTFont(name, path))
    except TTFError:  # only TrueType outlines can be embedded
        return None
    return name
