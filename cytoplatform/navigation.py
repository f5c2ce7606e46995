from typing import Any

from django.apps import apps
from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse

# In the order of the work. Each entry is a title, a Material Symbols icon and a model.
SECTIONS: dict[str, list[tuple[str, str, str]]] = {
    "Review": [
        ("Worklist", "checklist", "cases.Case"),
    ],
    "Curate": [
        ("Imports", "upload", "imports.Import"),
        ("Cohorts", "groups", "cohorts.Cohort"),
        ("Patients", "person", "cohorts.Patient"),
        ("Samples", "water_drop", "cohorts.Sample"),
        ("Feature tables", "table", "imports.FeatureSet"),
        ("Tubes", "labs", "flow.Tube"),
        ("Panels", "view_column", "flow.Panel"),
        ("Recipes", "tune", "flow.Recipe"),
        ("Expression matrices", "grid_on", "expression.Matrix"),
    ],
    "Analyse": [
        ("Jobs and results", "analytics", "jobs.Job"),
        ("Saved populations", "bubble_chart", "populations.PopulationSet"),
        ("Models", "model_training", "diagnosis.TrainedModel"),
        ("Predictions", "clinical_notes", "diagnosis.Prediction"),
        ("Expression analyses", "account_tree", "expression.ExpressionAnalysis"),
    ],
    "Catalog": [
        ("Marker aliases", "sell", "flow.MarkerAlias"),
        ("Genes", "genetics", "catalog.Gene"),
        ("Markers", "label", "catalog.Marker"),
        ("Gene sets", "list", "catalog.GeneSet"),
        ("Citations", "menu_book", "catalog.Citation"),
    ],
    "Administer": [
        ("Projects", "folder_shared", "projects.Project"),
        ("Audit trail", "history", "audit.Entry"),
        ("API tokens", "key", "projects.Token"),
        ("Users", "group", "projects.User"),
    ],
}  # fmt: skip


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    groups: list[dict[str, Any]] = [{"items": [{"title": "Home", "icon": "home", "link": reverse("admin:index")}]}]
    for section, entries in SECTIONS.items():
        items = [
            {"title": title, "icon": icon, "link": reverse(f"admin:{model.lower().replace('.', '_')}_changelist")}
            for title, icon, model in entries
            if admin.site.get_model_admin(apps.get_model(model)).has_view_permission(request)
        ]
        if section == "Administer" and request.user.is_superuser:
            items.append({"title": "Queue", "icon": "pending_actions", "link": reverse("admin:queue")})
        if items:
            groups.append({"title": section, "items": items})
    groups.append({"items": [{"title": "API reference", "icon": "code", "link": reverse("api-docs")}]})
    return groups
