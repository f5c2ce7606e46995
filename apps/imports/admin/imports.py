"""Imports in the admin. The browser uploads through the API; these pages show the preview and take the fixes."""

import copy
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html
from rest_framework import serializers
from rest_framework.exceptions import APIException

from apps.cohorts.models import Cohort
from apps.core.errors import describe
from apps.imports import services
from apps.imports.importer import importer_of, importers
from apps.imports.models import Import
from apps.jobs.forms import ParamsForm
from apps.jobs.kinds import report_of
from apps.jobs.models import Job, with_progress
from apps.jobs.services import cancel
from apps.projects.models import Action, Project
from apps.projects.pages import RestrictedAdmin
from apps.projects.requests import UserRequest
from cytocore.errors import InputError

if TYPE_CHECKING:
    from apps.imports.admin.sheet_editor import SheetEditor

MOST_FILES_SHOWN = 100
_BADGES = {"imported": "good", "previewed": "flagged", "failed": "bad", "running": "running"}


@admin.register(Import)
class ImportAdmin(RestrictedAdmin[Import]):
    list_display = ["cohort_name", "data", "status", "outcome", "user", "created"]
    list_filter = ["project"]
    list_select_related = ["job", "user"]
    search_fields = ["cohort_name", "study_name"]
    actions = None
    empty_hint = "Drop a folder or a zip of instrument files with its sample sheet, a feature table, or a matrix."
    filled_by_imports = True

    def get_queryset(self, request: UserRequest) -> QuerySet[Import]:
        return super().get_queryset(request).select_related("job").defer("job__result")

    def has_delete_permission(self, request: UserRequest, obj: Import | None = None) -> bool:
        return False

    def data(self, draft: Import) -> str:
        return importer_of(draft).title

    def status(self, draft: Import) -> str:
        return format_html(
            '<span class="cp-badge {}">{}</span>', _BADGES.get(draft.state, ""), draft.state.capitalize()
        )

    def outcome(self, draft: Import) -> str:
        return (draft.job.headline or draft.job.error[:200]) if draft.job else ""

    def add_view(self, request: UserRequest) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        kinds = sorted(importers().values(), key=lambda kind: (kind.name != "import_flow", not kind.data_hint))
        context = {
            "kinds": kinds,
            "kind": request.GET.get("kind") if request.GET.get("kind") in importers() else kinds[0].name,
            "projects": Project.objects.restrict(request.user, Action.CURATE),
            "cohorts": Cohort.objects.restrict(request.user, Action.CURATE).values_list("name", flat=True)[:200],
        }
        return self.render_page(request, "imports/new_import.html", "Import data", **context, **_limits())

    def change_view(self, request: UserRequest, object_id: str) -> HttpResponse:
        from apps.imports.admin.sheet_editor import SheetEditor

        draft = self.get_row(request, object_id, Action.CURATE)
        action = request.POST.get("do", "")
        form = _settings_form(draft, request.POST if action in ("preview", "find") else None)
        editor = SheetEditor(draft, request.GET.get("find", ""))
        if action and not form.errors:
            try:
                with transaction.atomic():
                    return self._act(request, draft, action, form, editor)
            except (InputError, APIException) as error:
                messages.error(request, describe(error))
        context: dict[str, object] = {"draft": draft, "form": form, "editor": editor, **_limits()}
        context["importer"] = importer_of(draft)
        if draft.job_id:
            job = context["job"] = with_progress(Job.objects.filter(pk=draft.job_id)).get()
            context["report"] = report_of(job)
            context["files_url"] = reverse("admin:jobs_job_report", args=[job.pk]).removesuffix("report/") + "files/"
        files = draft.files.filter(name__icontains=editor.find).select_related("stored").order_by("-is_sheet", "name")
        context |= {"files": files[:MOST_FILES_SHOWN], "file_count": draft.files.count()}
        return self.render_page(request, "imports/import.html", str(draft), original=draft, **context)

    def _act(
        self, request: UserRequest, draft: Import, action: str, form: ParamsForm, editor: "SheetEditor"
    ) -> HttpResponse:
        user = request.user
        if action == "discard":
            services.discard_import(user=user, draft=draft)
            messages.success(request, "The import and its files are discarded.")
            return redirect("admin:imports_import_changelist")
        if action == "cancel" and draft.job:
            cancel(user=user, job=draft.job)
        elif action == "commit":
            if request.POST.get("previewed") != str(draft.job_id):
                raise InputError("The import has changed since this preview. Look at it again.")
            services.start_import(user=user, draft=draft, commit=True)
        elif action in ("preview", "find"):
            own = {name: field.get_default() for name, field in form.declared.items() if not field.required}
            options = own | form.params | editor.changes(request.POST)
            cohort_name, study_name = str(options.pop("cohort_name")), str(options.pop("study_name"))
            draft = services.change_import(
                user=user, draft=draft, cohort_name=cohort_name, study_name=study_name, options=options
            )
            if action == "find":  # the edits so far are kept, and previewed with the next ones
                return redirect(f"{draft.get_absolute_url()}?{urlencode({'find': request.POST.get('find', '')})}")
            services.start_import(user=user, draft=draft, commit=False)
        elif action.removeprefix("remove-").isdecimal():
            services.remove_files(user=user, draft=draft, files=draft.files.filter(pk=action.removeprefix("remove-")))
        return redirect(draft)


def _settings_form(draft: Import, posted: QueryDict | None) -> ParamsForm:
    """The kind's own options beside the names. Columns and corrections have the sheet editor."""
    from apps.imports.reading import offered_worksheets

    options = importer_of(draft).options.serializer(user=draft.user, project=draft.project)
    del options.fields["columns"], options.fields["corrections"]
    own = {name: options.fields.pop(name) for name in list(options.fields)}
    options.fields["cohort_name"] = serializers.CharField(label="Cohort")
    options.fields["study_name"] = serializers.CharField(
        label="Study", default="", style={"placeholder": "The cohort's"}, help_text="Ids are unique within a study."
    )
    for name, field in own.items():
        options.fields[name] = copy.deepcopy(field)
    initial = {name: value for name, value in draft.options.items() if value is not None}
    initial |= {"cohort_name": draft.cohort_name, "study_name": draft.study_name}
    choices = {} if draft.state in ("imported", "running") else importer_of(draft).choices(draft)
    if not draft.committed and draft.state != "running" and (worksheets := offered_worksheets(draft)):
        choices["worksheets"] = [(name, name) for name in worksheets]
    else:
        del options.fields["worksheets"]
    return ParamsForm(options, posted, choices=choices, initial=initial)


def _limits() -> dict[str, int]:
    most = settings.IMPORT_MAX_BYTES
    return {"max_files": settings.IMPORT_MAX_FILES, "max_bytes": most, "max_gigabytes": round(most / 1e9)}
