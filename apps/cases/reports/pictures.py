"""A plot's picture in a PDF, with its palette. ReportLab would expand it to RGB, which takes half a report's time."""

import hashlib
import io
import zlib

from PIL import Image
from reportlab.pdfbase.pdfdoc import PDFArray, PDFDictionary, PDFName, PDFStream
from reportlab.pdfgen.canvas import Canvas


def draw_picture(canvas: Canvas, png: bytes, side: float) -> None:
    """As a square at the origin."""
    name = hashlib.sha256(png).hexdigest()
    if not canvas.hasForm(name):
        canvas._doc.addForm(name, _indexed_image(Image.open(io.BytesIO(png))))
    canvas.saveState()
    canvas.scale(side, side)
    canvas.doForm(name)
    canvas.restoreState()


def _indexed_image(picture: Image.Image) -> PDFStream:
    palette = bytes(picture.getpalette() or ())
    colours = PDFArray([PDFName("Indexed"), PDFName("DeviceRGB"), len(palette) // 3 - 1, f"<{palette.hex()}>"])
    description = {
        "Type": PDFName("XObject"),
        "Subtype": PDFName("Image"),
        "Width": picture.width,
        "Height": picture.height,
        "ColorSpace": colours,
        "BitsPerComponent": 8,
        "Filter": PDFName("FlateDecode"),
    }
    return PDFStream(PDFDictionary(description), zlib.compress(picture.tobytes(), level=3))
