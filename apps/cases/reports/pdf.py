"""A case's report as a PDF. The cells are a small picture and all else is text and lines, so it takes moments."""

import io
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from math import ceil

from django.utils import timezone
from reportlab import rl_config
from reportlab.lib.colors import HexColor
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, Paragraph, SimpleDocTemplate, Spacer, Table

from apps.cases.findings import Findings, MarkerLevel
from apps.cases.models import Case, SignedReport
from apps.cases.reports import case as words
from apps.cases.reports import fonts
from apps.cases.reports.pictures import draw_picture
from cytocore import __version__
from cytocore.residual.dot_plot import DotPlot

rl_config.useA85 = 0  # streams stay binary, which is smaller and far quicker

MARGIN = 40
WIDTH = A4[0] - 2 * MARGIN - 12  # a frame keeps 6 points free on each side
PLOTS_IN_A_ROW = 3
INK, FAINT, LINE, ORANGE, PALE_BLUE = map(HexColor, ("#111827", "#5b6472", "#c9ced6", "#D55E00", "#bcdef4"))

BODY = ParagraphStyle("body", fontName=fonts.REGULAR, fontSize=8, leading=10.5, textColor=INK)
STRONG = ParagraphStyle("strong", BODY, fontName=fonts.BOLD)
TITLE = ParagraphStyle("title", STRONG, fontSize=15, leading=19, spaceAfter=5)
HEADING = ParagraphStyle("heading", STRONG, fontSize=10, leading=13, spaceBefore=9, spaceAfter=3, keepWithNext=True)
NOTE = ParagraphStyle("note", BODY, fontSize=7, leading=9.5, textColor=FAINT)
SMALL = ParagraphStyle("small", BODY, fontSize=7, leading=8.5)
AXIS = ParagraphStyle("axis", SMALL, fontSize=7.5, alignment=1)
CAUTION = ParagraphStyle("caution", BODY, backColor=HexColor("#fdf0dc"), borderPadding=3, spaceBefore=8)


def case_pdf(case: Case, report: SignedReport | None = None) -> bytes:
    """Without `report`, a draft."""
    findings = case.findings
    assert findings is not None
    state = f"version {report.version}" if report else "draft, not signed"
    content = io.BytesIO()
    margins = {"leftMargin": MARGIN, "rightMargin": MARGIN, "topMargin": 30, "bottomMargin": 42}
    document = SimpleDocTemplate(content, pagesize=A4, title=f"Case {case.pk}, {state}", author="", **margins)
    with fonts.lock:
        story = [
            _text(f"Flow cytometry report: {case.code}" + ("" if report else " (draft)"), TITLE),
            *_summary(case, findings, report),
            *(_text(caution, CAUTION) for caution in words.cautions(case, findings)),
            *_cells(findings),
            *_markers(findings.markers),
            *_quality(findings),
            _text("Model and its validation", HEADING),
            *_facts(words.model_in_words(case)),
        ]
        footer = partial(_footer, text=f"{words.RESEARCH_USE}\nCase {case.code[:60]}, {state}")
        document.build(story, onFirstPage=footer, onLaterPages=footer)
    return content.getvalue()


def _text(text: str, style: ParagraphStyle = BODY) -> Paragraph:
    return Paragraph(fonts.markup(text), style)


def _facts(items: dict[str, str], strong: str = "") -> list[Flowable]:
    """Paragraphs rather than a table, so that a long comment can run over a page's end."""
    lines = []
    for name, value in items.items():
        style = ParagraphStyle(
            "fact", STRONG if name == strong else BODY, leftIndent=108, bulletFontName=fonts.REGULAR, bulletFontSize=8
        )
        style.bulletColor = FAINT
        lines.append(Paragraph(fonts.markup(value), style, bulletText=name))
    return lines


def _summary(case: Case, findings: Findings, report: SignedReport | None) -> list[Flowable]:
    patient = case.sample.patient.code if case.sample else ""
    items = {"Patient": patient, "Received": f"{timezone.localtime(case.received):%Y-%m-%d %H:%M %Z}"}
    if report:
        items["Conclusion"] = f"{report.conclusion} ({report.get_decision_display().lower()})"
    items |= {"The model's call": words.call_in_words(case, findings), "Abnormal cells": findings.abnormal}
    if report:
        user = report.signed_by
        name = f"{user.get_full_name()} ({user.username})" if user.get_full_name() else user.username
        if report.comment:
            items["Comment"] = report.comment
        items["Signed"] = f"{name}, {timezone.localtime(report.signed):%Y-%m-%d %H:%M %Z}"
        if earlier := case.reports.filter(version=report.version - 1).first():
            items["Amendment"] = (
                f"Version {report.version} replaces version {earlier.version} of "
                f"{timezone.localtime(earlier.signed):%Y-%m-%d}, which concluded: {earlier.conclusion}."
            )
    return _facts(items, strong="Conclusion")


def _cells(findings: Findings) -> list[Flowable]:
    rows = [findings.plots[at : at + PLOTS_IN_A_ROW] for at in range(0, len(findings.plots), PLOTS_IN_A_ROW)]
    return [_text("Cells", HEADING), *map(_PlotRow, rows), _text(words.plots_note(findings), NOTE)]


def _markers(markers: Sequence[MarkerLevel]) -> list[Flowable]:
    if not markers:
        return []

    def cells(level: MarkerLevel | None) -> list[object]:
        if level is None:
            return [""] * 5
        name = _text(level.marker + (" ★" if level.drove_call else ""), SMALL)
        span = f"{words.rounded(level.low)} to {words.rounded(level.high)}"
        verdict = "" if level.direction == "within" else level.direction
        return [name, words.rounded(level.value), span, _RangeBar(level.place), verdict]

    half = ceil(len(markers) / 2)
    rows = [cells(left) + cells(right) for left, right in zip_longest(markers[:half], markers[half:])]
    style = [
        ("FONT", (0, 0), (-1, -1), fonts.REGULAR, 7, 8.5),
        ("TEXTCOLOR", (0, 0), (-1, 0), FAINT),
        ("LINEBELOW", (0, 0), (-1, 0), 0.5, LINE),
        ("VALIGN", (0, 0), (-1, -1), "MIDDLE"),
        *((padding, (0, 0), (-1, -1), 1) for padding in ("TOPPADDING", "BOTTOMPADDING", "LEFTPADDING")),
        *(("FONT", (column, 1), (column, -1), fonts.BOLD, 7, 8.5) for column in (4, 9)),
        *(("ALIGN", (column, 0), (column, -1), "RIGHT") for column in (1, 6)),
    ]
    widths = [WIDTH / 2 * share for share in (0.29, 0.14, 0.25, 0.2, 0.12)] * 2
    table = Table([["Marker", "Level", "Normal", "", ""] * 2, *rows], widths, style=style, repeatRows=1)
    return [_text("Markers", HEADING), table, Spacer(0, 2), _text(words.MARKERS_NOTE, NOTE)]


def _quality(findings: Findings) -> list[Flowable]:
    tubes = [
        f"{tube.name}: {tube.events:,}" + (f" ({tube.abnormal_percent:.2g}% abnormal)" if tube.abnormal_percent else "")
        for tube in findings.tubes
    ]
    items = {"Events": "; ".join(tubes), "Flags": "\n".join(findings.flags) or "None"}
    return [_text("Quality", HEADING), *_facts(items)]


def _footer(canvas: Canvas, document: SimpleDocTemplate, text: str) -> None:
    paragraph = _text(f"{text}. Cytoplatform {__version__}. Page {document.page}.", NOTE)
    paragraph.wrap(WIDTH, 30)
    paragraph.drawOn(canvas, MARGIN + 6, 22)


class _RangeBar(Flowable):
    """The normal range as a band, and the sample as a dot. One far outside stops at the edge."""

    def __init__(self, place: float) -> None:
        super().__init__()
        self.place, self.width, self.height = place, 44, 6

    def draw(self) -> None:
        third = self.width / 3
        self.canv.setStrokeColor(LINE)
        self.canv.line(0, 3, self.width, 3)
        self.canv.setFillColor(PALE_BLUE)
        self.canv.rect(third, 0.5, third, 5, stroke=0, fill=1)
        self.canv.setFillColor(INK if 0 <= self.place <= 1 else ORANGE)
        self.canv.circle(third * (1 + min(max(self.place, -1), 2)), 3, 1.8, stroke=0, fill=1)


class _PlotRow(Flowable):
    LEFT, BELOW = 33, 25  # room for the ticks and the labels

    def __init__(self, plots: Sequence[DotPlot]) -> None:
        super().__init__()
        self.plots, self.side = plots, WIDTH / PLOTS_IN_A_ROW - self.LEFT - 5
        self.width, self.height = WIDTH, self.side + self.BELOW + 3

    def draw(self) -> None:
        for place, plot in enumerate(self.plots):
            self.canv.saveState()
            self.canv.translate(place * WIDTH / PLOTS_IN_A_ROW + self.LEFT, self.BELOW)
            self._draw_plot(plot)
            self.canv.restoreState()

    def _draw_plot(self, plot: DotPlot) -> None:
        canvas, side = self.canv, self.side
        draw_picture(canvas, plot.image, side)
        canvas.setStrokeColor(FAINT)
        canvas.setLineWidth(0.5)
        canvas.rect(0, 0, side, side)
        canvas.setFillColor(FAINT)
        canvas.setFont(fonts.REGULAR, 6.5)
        for at, text in plot.x.ticks:
            canvas.line(at * side, 0, at * side, -2)
            canvas.drawCentredString(at * side, -9, text)
        for at, text in plot.y.ticks:
            canvas.line(0, at * side, -2, at * side)
            canvas.drawRightString(-3, at * side - 2, text)
        self._label(f"{plot.x.label} (tube {plot.tube})", -20)
        canvas.rotate(90)
        self._label(plot.y.label, 21)

    def _label(self, text: str, height: float) -> None:
        label = _text(text, AXIS)
        extra_lines = label.wrap(self.side, 20)[1] - AXIS.leading
        label.drawOn(self.canv, 0, height - extra_lines if height < 0 else height)
