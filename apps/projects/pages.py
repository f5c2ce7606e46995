"""Base classes that put every admin page, filter and foreign key under the access rule."""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Model, QuerySet
from django.db.models.fields.related import RelatedField
from django.db.models.options import Options
from django.forms import ModelForm
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django_stubs_ext import StrOrPromise
from unfold import admin as unfold

from apps.core.errors import STALE_EDIT
from apps.core.unfold_lists import row_checkbox
from apps.projects.extensions import SUBPAGES, Subpage, sections
from apps.projects.models import Action, Project, ProjectOwned, Restricted, RestrictedQuerySet, lock_project, require
from apps.projects.requests import UserRequest
from cytocore.errors import InputError

Row = TypeVar("Row", bound=Restricted)
# What a deletion's confirmation shows: the rows, their count by kind, the permissions lacked, and what protects them.
DeletedObjects = tuple[Sequence[object], Mapping[str, int], set[str], Sequence[object]]


class RestrictedChoicesFilter(admin.RelatedFieldListFilter):
    def field_choices(
        self, field: RelatedField, request: HttpRequest, model_admin: admin.ModelAdmin
    ) -> list[tuple[str, StrOrPromise]]:
        rows: RestrictedQuerySet[Restricted] = RestrictedQuerySet(field.related_model)
        return [(row.pk, str(row)) for row in rows.restrict(request.user)]


admin.FieldListFilter.register(
    lambda field: issubclass(field.related_model or object, Restricted),
    RestrictedChoicesFilter,
    take_priority=True,
)


class RestrictedForm(forms.ModelForm):
    def clean(self) -> dict[str, object] | None:
        row = self.instance
        if isinstance(row, ProjectOwned):
            if project := self.cleaned_data.get("project"):
                row.project = project
            for field in row._meta.many_to_many:
                row.check_same_project(field.name, self.cleaned_data.get(field.name, ()))
        return super().clean()

    def _get_validation_exclusions(self) -> set[str]:
        # Constraints on fields outside the form, such as its project or its panel, must be reported at the form.
        exclusions = super()._get_validation_exclusions()  # type: ignore[misc]
        if not self.instance.pk:
            return exclusions
        parents = {field.name for field in self.instance._meta.concrete_fields if field.is_relation and not field.null}
        return exclusions - (parents - set(self.fields))


class Restriction(Generic[Row]):
    """What pages and inlines share."""

    model: type[Row]
    form: type[forms.ModelForm] = RestrictedForm
    view_on_site = False

    def get_queryset(self, request: UserRequest) -> QuerySet[Row]:
        return super().get_queryset(request).restrict(request.user)  # type: ignore[misc]

    def allows(self, request: UserRequest, action: Action, row: Restricted | None = None) -> bool:
        if not request.user.is_authenticated:
            return False
        return request.user.may(action, row.project_id) if row else bool(request.user.project_ids(action))

    def has_module_permission(self, request: UserRequest) -> bool:
        return request.user.is_active

    def has_view_permission(self, request: UserRequest, obj: Row | None = None) -> bool:
        return self.allows(request, self.model.view_action, obj)

    def has_add_permission(self, request: UserRequest, obj: Row | None = None) -> bool:
        return self.allows(request, self.model.write_action, obj)

    def has_change_permission(self, request: UserRequest, obj: Row | None = None) -> bool:
        return self.allows(request, self.model.write_action, obj)

    def has_delete_permission(self, request: UserRequest, obj: Row | None = None) -> bool:
        return self.allows(request, self.model.write_action, obj)

    def get_field_queryset(self, db: str | None, db_field: RelatedField, request: UserRequest) -> QuerySet:
        rows = db_field.related_model._default_manager.all()
        return rows.restrict(request.user, self.model.write_action) if isinstance(rows, RestrictedQuerySet) else rows


class RestrictedInline(Restriction, unfold.TabularInline):
    extra = 0


class RestrictedAdmin(Restriction[Row], unfold.ModelAdmin):
    change_form_template = "core/change_form.html"
    change_list_template = "core/change_list.html"
    delete_confirmation_template = "core/delete_confirmation.html"
    show_full_result_count = False
    list_per_page = 50
    empty_hint = ""  # what to do next, shown on an empty list
    filled_by_imports = False  # then an empty list leads to an import

    def changelist_view(self, request: UserRequest, extra_context: Mapping[str, object] | None = None) -> HttpResponse:
        context = {"may_import": self.allows(request, Action.CURATE), **(extra_context or {})}
        return super().changelist_view(request, context)

    @admin.display(description=unfold.ModelAdmin.action_checkbox.short_description)
    def action_checkbox(self, row: Row) -> str:
        return row_checkbox(row.pk)

    def get_row(self, request: UserRequest, object_id: int | str, action: Action = Action.VIEW) -> Row:
        """For views of your own: 404 for what the user cannot see, 403 for what their role does not allow."""
        if not str(object_id).isdecimal():
            raise Http404
        row = get_object_or_404(self.get_queryset(request), pk=object_id)
        if action > Action.VIEW:
            require(request.user, action, row.project_id)
        return row

    def render_page(self, request: UserRequest, template: str, title: str, **context: object) -> TemplateResponse:
        return render_page(request, template, title, **{"opts": self.opts, **context})

    def get_urls(self) -> list[URLPattern]:
        prefix = f"{self.opts.app_label}_{self.opts.model_name}"
        added = [
            path(f"<int:object_id>/{page.route}", self._subpage_view(page), name=f"{prefix}_{page.name}")
            for page in SUBPAGES[self.model]
        ]
        return [*added, *super().get_urls()]

    def _subpage_view(self, page: Subpage) -> Callable[..., HttpResponse]:
        def view(request: UserRequest, object_id: int, **arguments: int | str) -> HttpResponse:
            return page.view(request, self.get_row(request, object_id, page.action), **arguments)

        return self.admin_site.admin_view(view)

    def _get_obj_does_not_exist_redirect(self, request: UserRequest, opts: Options, object_id: str) -> HttpResponse:
        raise Http404

    def get_readonly_fields(self, request: UserRequest, obj: Row | None = None) -> Sequence[str]:
        fixed = ["project"] if isinstance(obj, ProjectOwned) else []
        return list(dict.fromkeys([*super().get_readonly_fields(request, obj), *fixed]))

    def get_changeform_initial_data(self, request: UserRequest) -> dict[str, object]:
        first = Project.objects.restrict(request.user, self.model.write_action).first()
        return {"project": first, **super().get_changeform_initial_data(request)}

    @transaction.atomic
    def changeform_view(
        self, request: UserRequest, object_id: str | None = None, *args: object, **kwargs: object
    ) -> HttpResponse:
        if request.method == "POST" and object_id:
            self._refuse_stale_edit(request, object_id)
        return super().changeform_view(request, object_id, *args, **kwargs)

    def _refuse_stale_edit(self, request: UserRequest, object_id: str) -> None:
        row = self.get_row(request, object_id, self.model.write_action)
        self.model.objects.select_for_update(no_key=True).get(pk=row.pk)
        current = self.fingerprint(self.get_row(request, object_id))
        if request.POST.get("_fingerprint", current) != current:
            raise InputError(STALE_EDIT)

    def fingerprint(self, row: Restricted) -> str:
        """Covers all that the page edits: the row and the rows of its inlines."""
        children = [
            child.fingerprint
            for inline in self.inlines
            for child in inline.model.objects.filter(
                **{forms.models._get_foreign_key(self.model, inline.model, inline.fk_name).name: row}
            ).order_by("pk")
        ]
        return "".join([row.fingerprint, *children])

    def render_change_form(
        self, request: UserRequest, context: dict[str, object], *args: object, **kwargs: object
    ) -> HttpResponse:
        if isinstance(row := context["original"], Restricted):
            context["fingerprint"] = request.POST.get("_fingerprint") or self.fingerprint(row)
            context["sections"] = sections(row, request)
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(self, request: UserRequest, obj: Row, form: ModelForm, change: bool) -> None:
        require(request.user, obj.write_action, obj.project_id)
        obj.save()

    @transaction.atomic
    def response_action(self, request: UserRequest, queryset: RestrictedQuerySet[Row]) -> HttpResponse | None:
        """Bulk actions act only on rows that the user may change."""
        for project_id in sorted(request.user.project_ids(self.model.write_action)):
            lock_project(project_id)
        return super().response_action(request, queryset.restrict(request.user, self.model.write_action))

    # Django's own log would copy ids and labels to a table that withdrawal does not erase; the audit trail replaces it.
    def log_addition(self, *args: object) -> None: ...

    def log_change(self, *args: object) -> None: ...

    def log_deletions(self, *args: object) -> None: ...


class ReadOnlyAdmin(RestrictedAdmin[Row]):
    def has_add_permission(self, request: UserRequest, obj: Row | None = None) -> bool:
        return False

    def has_change_permission(self, request: UserRequest, obj: Row | None = None) -> bool:
        return False

    def has_delete_permission(self, request: UserRequest, obj: Row | None = None) -> bool:
        return False


def render_page(request: HttpRequest, template: str, title: str, **context: object) -> TemplateResponse:
    """A page within the site. With `original`, a row, its breadcrumbs lead to that row."""
    request.current_app = admin.site.name
    row = context.get("original")
    if isinstance(row, Model):
        context.setdefault("opts", row._meta)
    return TemplateResponse(request, template, {**admin.site.each_context(request), "title": title, **context})


def require_post(request: HttpRequest) -> None:
    if request.method != "POST":
        raise PermissionDenied
