"""The URL table, with each route's arguments filled in from a populated project."""

from dataclasses import dataclass
from functools import cached_property

from django.contrib import admin
from django.urls import get_resolver, reverse

from apps.imports.models import ImportFile
from apps.jobs.reports.blocks import Table
from apps.projects.models import Restricted, Token, User

IDS = {"pk", "object_id", "id"}


@dataclass
class Route:
    world: object
    name: str
    arguments: list[str]
    model: type | None
    methods: list[str]
    queryset: object = None  # of an endpoint, which may serve only some of its model's rows

    @property
    def is_private(self):
        return self.model is not None and issubclass(self.model, Restricted | Token) and not self.is_operators

    @property
    def is_operators(self):
        """The queue spans all projects, and the world has no unfinished job. Its own test checks what it shows."""
        return self.name.startswith("api:queue")

    @property
    def names_a_row(self):
        return self.is_private and bool(IDS & set(self.arguments))

    @cached_property
    def row(self):
        rows = (self.model.objects if self.queryset is None or self.is_operators else self.queryset).order_by("pk")
        row = (rows.restrict(self.world.users["owner"]) if issubclass(self.model, Restricted) else rows).last()
        assert row, f"The world needs a {self.model.__name__}, or {self.name} goes untested."
        return row

    @cached_property
    def address(self):
        return self.address_of(self.row.pk if IDS & set(self.arguments) else None)

    def address_of(self, pk):
        values = {"extension": "svg" if "overview" in self.name else "csv", "kind": "train", "status": "approved"}
        values |= {"app_label": "jobs", **dict.fromkeys(IDS, pk)}
        if "file" in self.arguments:
            values["file"] = ImportFile.objects.last().pk
        if self.name == "admin:manual":
            values["name"] = "api.md"
        elif {"name", "key"} & set(self.arguments):
            files = admin.site.get_model_admin(self.model).present(self.row).files
            table = next(block.key for block in files.values() if isinstance(block, Table))
            values |= {"name": f"{table}.csv", "key": table}
        return reverse(self.name, kwargs={name: values[name] for name in self.arguments})


def walk(world, patterns=None, namespace=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if hasattr(pattern, "url_patterns"):
            yield from walk(world, pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else namespace)
        elif pattern.name is None:
            assert "RedirectView" in pattern.lookup_str, f"Name the route {pattern}, so that it can be walked."
        elif pattern.name != "logout":
            view, name = pattern.callback, namespace + pattern.name
            methods = [method for method in getattr(view, "actions", ["get", "post"]) if method != "head"]
            queryset = view.cls.queryset if hasattr(view, "actions") else None
            yield Route(world, name, list(pattern.pattern.regex.groupindex), _model_of(name, view), methods, queryset)


def _model_of(name, view):
    if hasattr(view, "actions"):
        return view.cls.queryset.model
    prefixes = {f"admin:{model._meta.app_label}_{model._meta.model_name}_": model for model in admin.site._registry}
    prefixes["admin:auth_user_"] = User
    return next((model for prefix, model in prefixes.items() if name.startswith(prefix)), None)
