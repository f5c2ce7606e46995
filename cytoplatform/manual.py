"""The manual, served from the Markdown pages of `docs`, and the part of it that explains each page of the site."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from django.db.models.options import Options
from django.http import FileResponse, Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.urls import reverse
from django.utils.safestring import mark_safe

from apps.projects.pages import render_page

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

PACKAGE = Path(__file__).parent
CONTENTS = "README.md"

# By a job's kind, a route's name, a model or an app. The most particular of these decides.
PARTS = {
    "bayes_abc": "guides/expression.md",
    "bridge_panel": "expression.md",
    "compare_analyses": "expression.md",
    "compare_groups": "guides/what-differs.md",
    "correct_batches": "guides/another-instrument.md",
    "evaluate": "guides/another-instrument.md",
    "export_cells": "populations.md",
    "find_populations": "guides/explore-cells.md",
    "gate_statistics": "gates.md",
    "import_expression": "importing-expression.md",
    "import_features": "importing-flow.md",
    "import_flow": "importing-flow.md",
    "import_sheet": "importing-flow.md",
    "predict": "diagnosis.md",
    "recalibrate": "guides/another-instrument.md",
    "residual_disease": "guides/follow-a-patient.md",
    "cohorts_patient_readers": "security.md#the-audit-trail",
    "cohorts_patient_withdraw": "security.md#withdrawal",
    "flow_tube_plot": "gates.md",
    "flow_tube_recipe": "gates.md",
    "queue": "monitoring.md#the-queue",
    "flow.recipe": "flow-files.md",
    "projects.token": "api.md",
    "analyses": "cohorts.md",
    "audit": "security.md#the-audit-trail",
    "cases": "cases.md",
    "catalog": "gene-catalog.md",
    "cohorts": "cohorts.md",
    "diagnosis": "diagnosis.md",
    "expression": "expression.md",
    "flow": "importing-flow.md",
    "imports": "importing-flow.md",
    "jobs": "guides/read-a-result.md",
    "populations": "populations.md",
    "projects": "security.md",
}


def help_url(request: HttpRequest, page: Mapping[str, object]) -> str:
    """Where the manual explains the page that is drawn with this context."""
    route, opts = request.resolver_match, page.get("opts")
    topics = [getattr(page.get("original"), "kind", None)]
    if route:
        topics += [route.kwargs.get("kind"), route.url_name]
    if isinstance(opts, Options):
        topics += [opts.label_lower, opts.app_label]
    part = next((PARTS[topic] for topic in topics if topic in PARTS), CONTENTS)
    name, mark, heading = part.partition("#")
    return reverse("admin:manual", args=[name]) + mark + heading


def manual_view(request: HttpRequest, name: str) -> HttpResponseBase:
    """Addresses mirror the files, so the pages' links to each other work as they are written."""
    path = _files().get(name)
    if path is None:
        raise Http404
    if path.suffix != ".md":
        return FileResponse(path.open("rb"))
    heading, _, text = path.read_text(encoding="utf-8").partition("\n")
    title = heading.removeprefix("# ").replace("`", "")
    return render_page(request, "manual.html", title, text=mark_safe(_markdown().render(text)))


@cache
def _files() -> dict[str, Path]:
    installed = PACKAGE / "docs"  # where the wheel puts them
    folder = installed if installed.exists() else PACKAGE.parent / "docs"
    return {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.*")}


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt
    from mdit_py_plugins.anchors import anchors_plugin

    return MarkdownIt("commonmark", {"html": False}).enable("table").use(anchors_plugin, max_level=4)
