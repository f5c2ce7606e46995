"""A dot plot as plain data, which a page and a PDF both show without a plotting library."""

from base64 import b64encode

from msgspec import Struct


class PlotAxis(Struct):
    label: str
    ticks: list[tuple[float, str]]  # each one's place from 0 to 1, and its text


class DotPlot(Struct):
    tube: str
    x: PlotAxis
    y: PlotAxis
    image: bytes  # a square PNG of the cells and of the outline of normal marrow

    @property
    def data_url(self) -> str:
        return "data:image/png;base64," + b64encode(self.image).decode()
