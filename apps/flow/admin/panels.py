from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from unfold.widgets import UnfoldAdminSelectWidget

from apps.flow import panels
from apps.flow.models import Channel, MarkerAlias, Panel, PanelTube, Recipe, Setup
from apps.projects.pages import RestrictedAdmin, RestrictedForm, RestrictedInline
from apps.projects.requests import UserRequest
from cytocore.panels.panel import coverage

FROM_IMPORTS = "They come with the first import of flow-cytometry files."
CHANNELS_HELP = (
    "Analyses use the channels that are features. Where files spell one channel in two ways, "
    "a manager merges them with “Same as”."
)


class MadeByImports:
    def has_add_permission(self, request: UserRequest, obj: object = None) -> bool:
        return False


class PanelTubeInline(MadeByImports, RestrictedInline):
    model = PanelTube
    verbose_name_plural = "tubes"
    fields = ["name", "features", "left_out", "set_aside", "channel_page"]
    readonly_fields = ["features", "left_out", "channel_page"]
    hide_title = True
    can_delete = False

    def get_queryset(self, request: UserRequest) -> QuerySet[PanelTube]:
        return super().get_queryset(request).prefetch_related("channels")

    def features(self, tube: PanelTube) -> str:
        return ", ".join(channel.label for channel in tube.channels.all() if channel.is_feature)

    def left_out(self, tube: PanelTube) -> str:
        return ", ".join(channel.label for channel in tube.channels.all() if not channel.is_feature)

    @admin.display(description="")
    def channel_page(self, tube: PanelTube) -> str:
        url = reverse("admin:flow_paneltube_change", args=[tube.pk or 0])
        return format_html('<a class="cp-button" href="{}">Channels</a>', url)


@admin.register(Panel)
class PanelAdmin(MadeByImports, RestrictedAdmin):
    list_display = ["name", "project", "tube_names", "markers"]
    list_select_related = ["project"]
    list_filter = ["project"]
    search_fields = ["name"]
    fields = ["name", "project"]
    inlines = [PanelTubeInline]
    empty_hint = FROM_IMPORTS
    filled_by_imports = True

    def get_queryset(self, request: UserRequest) -> QuerySet[Panel]:
        return super().get_queryset(request).prefetch_related("tubes__channels")

    @admin.display(description="tubes")
    def tube_names(self, panel: Panel) -> str:
        return ", ".join(tube.title for tube in panel.tubes.all())

    def markers(self, panel: Panel) -> str:
        channels = [channel for tube in panel.tubes.all() if not tube.set_aside for channel in tube.channels.all()]
        markers = dict.fromkeys(each.marker for each in channels if each.is_feature and each.kind == "marker")
        return ", ".join(markers) or "not named"


class ChannelForm(RestrictedForm):
    same_as = forms.ModelChoiceField(Channel.objects.none(), required=False, widget=UnfoldAdminSelectWidget)

    def __init__(self, *args: Any, siblings: list[Channel], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        same_as = self.fields["same_as"]
        assert isinstance(same_as, forms.ModelChoiceField)
        same_as.queryset = Channel.objects.filter(panel_tube=self.instance.panel_tube_id)
        same_as.widget.choices = [("", "–"), *((each.pk, each.label) for each in siblings if each != self.instance)]
        for field in self.fields.values():
            field.help_text = ""


class ChannelFormSet(forms.BaseInlineFormSet):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        channels = list(self.get_queryset())
        layouts = panels.layouts_of(self.instance)
        for channel, files in zip(channels, coverage(self.instance.definition, layouts), strict=True):
            channel.files = "all" if files == layouts.total() else f"{files:,}\xa0of\xa0{layouts.total():,}"
        self.form_kwargs = {"siblings": channels}


class ChannelInline(MadeByImports, RestrictedInline):
    model = Channel
    form = ChannelForm
    formset = ChannelFormSet
    fields = ["detector", "marker", "label", "is_feature", "is_state", "in_files", "also_called", "same_as"]
    readonly_fields = ["detector", "in_files", "also_called"]
    can_delete = False
    hide_title = True

    def get_fields(self, request: UserRequest, obj: PanelTube | None = None) -> list[str]:
        return self.fields if self.has_change_permission(request, obj) else self.fields[:-1]

    def in_files(self, channel: Channel) -> str:
        return getattr(channel, "files", "")

    def also_called(self, channel: Channel) -> str:
        return ", ".join(channel.aliases)


@admin.register(PanelTube)
class PanelTubeAdmin(MadeByImports, RestrictedAdmin):
    list_display = ["name", "panel", "set_aside"]
    list_select_related = ["panel"]
    list_filter = ["panel"]
    fieldsets = [(None, {"fields": ["panel", "name", "set_aside"], "description": CHANNELS_HELP})]
    readonly_fields = ["panel"]
    inlines = [ChannelInline]
    empty_hint = FROM_IMPORTS
    filled_by_imports = True

    def get_form(self, request: UserRequest, *args: object, **kwargs: object) -> type[forms.ModelForm]:
        help_texts = {"set_aside": "No analysis uses a tube that is set aside. Its files are kept."}
        return super().get_form(request, *args, help_texts=help_texts, **kwargs)

    def response_post_save_change(self, request: UserRequest, tube: PanelTube) -> HttpResponse:
        return redirect("admin:flow_panel_change", tube.panel_id)

    def save_formset(self, request: UserRequest, form: forms.ModelForm, formset: ChannelFormSet, change: bool) -> None:
        for channel in formset.save(commit=False):
            panels.save_channel(user=request.user, channel=channel)
        for row in formset.forms:
            chosen = row.cleaned_data.get("same_as")
            # Two channels may name each other, and then the first has gone already.
            if into := chosen and Channel.objects.filter(pk=chosen.pk).first():
                panels.merge_channel(user=request.user, channel=Channel.objects.get(pk=row.instance.pk), into=into)


@admin.register(MarkerAlias)
class MarkerAliasAdmin(RestrictedAdmin):
    list_display = ["alias", "marker", "project"]
    list_select_related = ["project"]
    search_fields = ["alias", "marker"]
    fields = ["project", "alias", "marker"]
    empty_hint = "Usual spellings, such as cd16 PE-Cy5 or CCR7, are built in. Add the names that only your lab uses."


@admin.register(Recipe)
class RecipeAdmin(MadeByImports, RestrictedAdmin):
    list_display = ["name", "project", "steps", "created"]
    list_select_related = ["project"]
    list_filter = ["project"]
    search_fields = ["name"]
    fields = ["name", "project", "steps", "created"]
    readonly_fields = ["steps", "created"]
    empty_hint = FROM_IMPORTS
    filled_by_imports = True

    def steps(self, recipe: Recipe) -> str:
        return format_html_join("", "<div>{}. {}</div>", enumerate(recipe.definition.describe(), 1))


@admin.register(Setup)
class SetupAdmin(RestrictedAdmin):
    list_display = ["cohort", "panel", "recipe"]
    list_select_related = ["cohort", "panel", "recipe"]
    fields = ["cohort", "panel", "recipe"]
    empty_hint = FROM_IMPORTS
    filled_by_imports = True

    def get_readonly_fields(self, request: UserRequest, obj: Setup | None = None) -> list[str]:
        return ["cohort"] if obj else []

    def get_form(self, request: UserRequest, *args: object, **kwargs: object) -> type[forms.ModelForm]:
        help_texts = {"recipe": "It comes with its own gates, if any. To keep the cohort's, change its recipe's steps."}
        return super().get_form(request, *args, help_texts=help_texts, **kwargs)

    def save_model(self, request: UserRequest, obj: Setup, form: forms.ModelForm, change: bool) -> None:
        panels.save_setup(user=request.user, setup=obj)

    def response_post_save_change(self, request: UserRequest, setup: Setup) -> HttpResponse:
        return redirect(setup.cohort)

    response_post_save_add = response_post_save_change
