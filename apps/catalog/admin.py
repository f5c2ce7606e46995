import re
from collections.abc import Mapping

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import models
from django.db.models import Count, Model, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html_join
from unfold import admin as unfold
from unfold import widgets

from apps.catalog import services
from apps.catalog.api import GeneTableSerializer
from apps.catalog.models import Citation, Gene, GeneSet, Marker
from apps.catalog.search import search_genes
from apps.jobs.forms import ParamsForm
from apps.jobs.reports.blocks import Facts, Link, Table
from apps.projects.models import Action
from apps.projects.pages import RestrictedAdmin, RestrictedForm, render_page
from apps.projects.requests import UserRequest
from cytocore.errors import InputError


class SharedAdmin(unfold.ModelAdmin):
    """What every user may read, and nobody edits by hand."""

    list_per_page = 50
    show_full_result_count = False
    view_on_site = False

    def has_module_permission(self, request: UserRequest) -> bool:
        return request.user.is_active

    def has_view_permission(self, request: UserRequest, obj: Model | None = None) -> bool:
        return request.user.is_active

    def has_add_permission(self, request: UserRequest) -> bool:
        return False

    def has_change_permission(self, request: UserRequest, obj: Model | None = None) -> bool:
        return False

    def has_delete_permission(self, request: UserRequest, obj: Model | None = None) -> bool:
        return False


@admin.register(Gene)
class GeneAdmin(SharedAdmin):
    change_list_template = "catalog/genes.html"
    list_display = ["symbol", "names", "name", "entrez_id", "ensembl_id"]
    list_filter = ["is_cd"]
    ordering = ["-is_cd", "symbol"]
    search_fields = ["symbol"]
    search_help_text = "Symbol, CD name, alias or id"

    @admin.display(description="CD names")
    def names(self, gene: Gene) -> str:
        return ", ".join(gene.cd_names)

    def get_search_results(
        self, request: UserRequest, queryset: QuerySet[Gene], search_term: str
    ) -> tuple[QuerySet[Gene], bool]:
        return search_genes(queryset, search_term), False

    def get_urls(self) -> list[URLPattern]:
        return [
            path("load/", self.admin_site.admin_view(self.load_view), name="catalog_gene_load"),
            *super().get_urls(),
        ]

    def changelist_view(self, request: UserRequest, extra_context: Mapping[str, object] | None = None) -> HttpResponse:
        context = {"edition": services.edition(), "may_load": request.user.manages_installation}
        return super().changelist_view(request, context)

    def change_view(self, request: UserRequest, object_id: str) -> HttpResponse:
        if not object_id.isdecimal():
            raise Http404
        gene = get_object_or_404(Gene, pk=object_id)
        citations = Citation.objects.restrict(request.user).filter(gene=gene).select_related("project")
        entrez_id = f"Entrez {gene.entrez_id}" if gene.entrez_id else ""
        facts = {
            "Approved symbol": gene.symbol,
            "Name": gene.name,
            "CD names": ", ".join(gene.cd_names),
            "Flow markers": ", ".join(marker.name for marker in gene.markers.all()),
            "Previous symbols": ", ".join(gene.previous_symbols),
            "Aliases": ", ".join(gene.aliases),
            "Ids": ", ".join(filter(None, [gene.hgnc_id, entrez_id, gene.ensembl_id])),
        }
        rows = [[Link(each, each.get_absolute_url()), each.finding, each.project.name] for each in citations]
        sections = [
            Facts("Names", {name: value for name, value in facts.items() if value}),
            Table("evidence", "Evidence in your projects", ["Reference", "Finding", "Project"], rows),
        ]
        may_cite = bool(request.user.project_ids(Action.CURATE))
        return render_page(request, "catalog/gene.html", str(gene), original=gene, sections=sections, may_cite=may_cite)

    def load_view(self, request: UserRequest) -> HttpResponse:
        if not request.user.manages_installation:
            raise PermissionDenied
        if request.method == "POST":
            form = ParamsForm(GeneTableSerializer(), request.POST, request.FILES)
        else:
            form = ParamsForm(GeneTableSerializer())
        genes_url = reverse("admin:catalog_gene_changelist")
        if form.is_valid():
            try:
                table = services.load_genes(user=request.user, file=form.cleaned_data["file"])
                messages.success(request, f"Loaded {table.genes:,} genes.")
                return redirect(genes_url)
            except InputError as error:
                form.add_error("file", str(error))
        description = "HGNC's table adds all human genes, with their aliases and their Entrez and Ensembl ids."
        context = {"form": form, "description": description, "submit": "Load", "back_url": genes_url}
        return render_page(request, "jobs/form.html", "Load HGNC's table", opts=self.opts, **context)


@admin.register(Marker)
class MarkerAdmin(SharedAdmin):
    fields = list_display = ["name", "its_genes"]
    list_display_links = None
    search_fields = ["name", "=genes__symbol"]

    def get_queryset(self, request: UserRequest) -> QuerySet[Marker]:
        return super().get_queryset(request).prefetch_related("genes")

    @admin.display(description="Genes")
    def its_genes(self, marker: Marker) -> str:
        links = ((gene.get_absolute_url(), gene.symbol) for gene in marker.genes.all())
        return format_html_join(", ", '<a class="cp-link" href="{}">{}</a>', links)


class GeneListField(forms.Field):
    widget = widgets.UnfoldAdminTextareaWidget(attrs={"rows": 8})

    def prepare_value(self, value: object) -> object:
        return ", ".join(gene.symbol for gene in value) if isinstance(value, list) else value

    def to_python(self, value: str | None) -> list[Gene]:
        try:
            return services.find_genes(re.findall(r"[^\s,;]+", value or ""))
        except InputError as error:
            raise forms.ValidationError(str(error)) from None


class GeneSetForm(RestrictedForm):
    genes = GeneListField(help_text="Symbols, CD names, aliases or ids, separated by commas, spaces or lines.")


@admin.register(GeneSet)
class GeneSetAdmin(RestrictedAdmin[GeneSet]):
    form = GeneSetForm
    fields = ["project", "name", "genes", "description"]
    list_display = ["name", "size", "description", "project"]
    list_select_related = ["project"]
    search_fields = ["name"]
    empty_hint = "An expression analysis uses the CD genes. Keep a gene set to analyse others."

    def get_queryset(self, request: UserRequest) -> QuerySet[GeneSet]:
        return super().get_queryset(request).annotate(size=Count("genes"))

    @admin.display(description="Genes", ordering="size")
    def size(self, gene_set: GeneSet) -> int:
        return vars(gene_set)["size"]


@admin.register(Citation)
class CitationAdmin(RestrictedAdmin[Citation]):
    fields = ["project", "gene", "reference", "url", "finding"]
    autocomplete_fields = ["gene"]
    list_display = ["reference", "gene", "finding", "project"]
    list_select_related = ["gene", "project"]
    search_fields = ["reference", "finding", "gene__symbol", "gene__cd_names"]
    empty_hint = "Note what the literature says of a gene. Results show it beside the genes that they select."

    def formfield_for_dbfield(
        self, db_field: models.Field, request: UserRequest, **kwargs: object
    ) -> forms.Field | None:
        if db_field.name == "url":
            kwargs["assume_scheme"] = "https"
        return super().formfield_for_dbfield(db_field, request, **kwargs)
