"""The one look of every figure. Drawings take a blank `Figure` and never touch pyplot, so threads can share them."""

import io
import threading
import warnings
from collections.abc import Callable

import matplotlib as mpl
from cycler import cycler
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")

_STYLE = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "figure.figsize": (6.4, 4.2),
    "font.size": 10,
    "legend.frameon": False,
    "savefig.dpi": 160,
    "svg.fonttype": "none",
    "text.parse_math": False,  # a "$" in a user's label stays text
}
_NOT_XML = bytes(code for code in range(32) if code not in b"\t\n\r")  # one of these in a label breaks the whole SVG
_BLANKS = bytes.maketrans(_NOT_XML, b" " * len(_NOT_XML))
_style_lock = threading.Lock()  # matplotlib's settings are global
# A PNG shows a box for a letter that its font lacks, and the warning would copy users' text to the log.
warnings.filterwarnings("ignore", "Glyph .* missing from font")


def render(draw: Callable[[Figure], None], image_format: str) -> bytes:
    image = io.BytesIO()
    with _style_lock, mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(layout="constrained")
        draw(figure)
        figure.savefig(image, format=image_format)
    return image.getvalue().translate(_BLANKS) if image_format == "svg" else image.getvalue()
