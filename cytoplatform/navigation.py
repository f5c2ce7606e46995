"""The menu: the day's work at the top, and the rest a level down."""

from functools import cache
from typing import NamedTuple

from django.apps import apps
from django.contrib import admin
from django.db.models.options import Options
from django.http import HttpRequest
from django.urls import reverse
from django.utils.text import capfirst

from cytoplatform.manual import CONTENTS


class Entry(NamedTuple):
    title: str
    icon: str  # of Material Symbols
    model: str


WORK = [
    Entry("Cases", "checklist", "cases.Case"),
    Entry("Cohorts", "groups", "cohorts.Cohort"),
    Entry("Analyses", "analytics", "jobs.Job"),
    Entry("Models", "model_training", "diagnosis.TrainedModel"),
]
DATA = [
    Entry("Imports", "upload", "imports.Import"),
    Entry("Patients", "person", "cohorts.Patient"),
    Entry("Samples", "water_drop", "cohorts.Sample"),
    Entry("Tubes", "labs", "flow.Tube"),
    Entry("Feature tables", "table", "imports.FeatureSet"),
    Entry("Expression matrices", "grid_on", "expression.Matrix"),
]
RESULTS = [
    Entry("Predictions", "clinical_notes", "diagnosis.Prediction"),
    Entry("Saved populations", "bubble_chart", "populations.PopulationSet"),
    Entry("Expression analyses", "account_tree", "expression.ExpressionAnalysis"),
]
CATALOG = [
    Entry("Panels", "view_column", "flow.Panel"),
    Entry("Recipes", "tune", "flow.Recipe"),
    Entry("Markers", "label", "catalog.Marker"),
    Entry("Marker aliases", "sell", "flow.MarkerAlias"),
    Entry("Genes", "genetics", "catalog.Gene"),
    Entry("Gene sets", "list", "catalog.GeneSet"),
    Entry("Citations", "menu_book", "catalog.Citation"),
]
ADMINISTRATION = [
    Entry("Projects", "folder_shared", "projects.Project"),
    Entry("Audit trail", "history", "audit.Entry"),
    Entry("API tokens", "key", "projects.Token"),
    Entry("Users", "group", "projects.User"),
]


def sidebar(request: HttpRequest) -> list[dict[str, object]]:
    administration = _lists(request, ADMINISTRATION)
    if request.user.is_superuser:
        administration.append(_link("Queue", "pending_actions", reverse("admin:queue")))
    folded = {
        "Data": _lists(request, DATA),
        "Results": _lists(request, RESULTS),
        "Panels and genes": _lists(request, CATALOG),
        "Administration": administration,
    }
    manuals = [
        _link("Manual", "help", reverse("admin:manual", args=[CONTENTS])),
        _link("API reference", "code", reverse("api-docs")),
    ]
    return [
        {"items": [_link("Home", "home", reverse("admin:index")), *_lists(request, WORK)]},
        *({"title": title, "items": items, "collapsible": True} for title, items in folded.items()),
        {"items": manuals, "separator": True},
    ]


def list_title(opts: Options) -> str:
    """A list is headed as the menu calls it."""
    titles = {entry.model: entry.title for entry in WORK}
    return titles.get(opts.label) or str(capfirst(opts.verbose_name_plural))


def _lists(request: HttpRequest, entries: list[Entry]) -> list[dict[str, str]]:
    """Links to those of the lists that the user may see."""
    return [
        _link(title, icon, _list_address(model))
        for title, icon, model in entries
        if admin.site.get_model_admin(apps.get_model(model)).has_view_permission(request)
    ]


@cache
def _list_address(model: str) -> str:
    return reverse(f"admin:{model.lower().replace('.', '_')}_changelist")


def _link(title: str, icon: str, address: str) -> dict[str, str]:
    return {"title": title, "icon": icon, "link": address}
