"""Panels and recipes as rows, and which of them a cohort is analysed under."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import count
from typing import TYPE_CHECKING

from django.db import transaction
from django.db.models import Count, Q, QuerySet

from apps.cohorts.models import Cohort
from apps.core.encoding import encode
from apps.flow.models import AdjustedGate, Channel, Layout, MarkerAlias, Panel, PanelTube, Recipe, Setup, Tube
from apps.projects.models import Action, User, require
from cytocore.errors import InputError
from cytocore.flow.stored_recipes import StoredRecipe
from cytocore.names import name_key
from cytocore.panels import panel as core
from cytocore.panels.names import Kind, parse_channel, standard_marker, with_marker

if TYPE_CHECKING:
    from cytocore.flow import recipes


def definitions_of(panel_ids: Iterable[int]) -> dict[int, dict[int, core.PanelTube]]:
    """The tubes of each panel, by their ids."""
    found: dict[int, dict[int, core.PanelTube]] = {pk: {} for pk in panel_ids}
    for tube in PanelTube.objects.filter(panel__in=found).prefetch_related("channels"):
        found[tube.panel_id][tube.pk] = tube.definition
    return found


def marker_aliases(project_id: int) -> dict[str, str]:
    pairs = MarkerAlias.objects.filter(project=project_id).values_list("alias", "marker")
    return {name_key(standard_marker(alias)): standard_marker(marker) for alias, marker in pairs}


def setup_of(cohort: Cohort) -> tuple[Panel | None, Recipe | None]:
    """As chosen for the cohort, or else the panel of most of its tubes, and the recipe that they were imported with."""
    if setup := Setup.objects.filter(cohort=cohort).select_related("panel", "recipe").first():
        return setup.panel, setup.recipe
    tubes = Tube.objects.filter(sample__cohorts=cohort).order_by()
    uses = list(tubes.values_list("panel_tube__panel", "recipe").annotate(files=Count("pk")))
    if not uses:
        return None, None
    files_of_panel = Counter[int]()
    for panel_id, _, files in uses:
        files_of_panel[panel_id] += files
    panel = Panel.objects.get(pk=max(files_of_panel, key=lambda pk: (files_of_panel[pk], pk)))
    recipe_ids = {recipe for _, recipe, _ in uses}
    recipe = Recipe.objects.get(pk=recipe_ids.pop()) if len(recipe_ids) == 1 else None
    return panel, recipe


@transaction.atomic
def set_recipe(*, user: User, cohort: Cohort, recipe: "recipes.Recipe", name: str) -> Recipe:
    """Have later jobs on the cohort use these steps. Earlier results keep theirs."""
    require(user, Action.CURATE, cohort.project_id)
    panel, _ = setup_of(cohort)
    if panel is None:
        raise InputError("This cohort has no flow-cytometry files. Import them first.")
    row = store_recipe(cohort.project_id, name, recipe.to_json())
    store_setup(cohort, panel, row)
    return row


@transaction.atomic
def save_setup(*, user: User, setup: Setup) -> Setup:
    """Store a manager's choice of another panel or recipe. Adjustments go with the gates that they were made for."""
    require(user, Action.CURATE, setup.project_id)
    if not Setup.objects.filter(pk=setup.pk, recipe=setup.recipe_id).exists():
        AdjustedGate.objects.filter(cohort=setup.cohort_id).delete()
    setup.inherited = False
    setup.save()
    return setup


def store_setup(cohort: Cohort, panel: Panel, recipe: Recipe) -> None:
    chosen = {"project_id": cohort.project_id, "panel": panel, "recipe": recipe, "inherited": False}
    Setup.objects.update_or_create(cohort=cohort, defaults=chosen)


def store_recipe(project_id: int, name: str, content: StoredRecipe) -> Recipe:
    """The project's recipe of these steps, which keeps the name that it has."""
    recipes = Recipe.objects.filter(project=project_id)
    defaults = {"project_id": project_id, "content": content, "name": lambda: free_name(recipes, name)}
    return recipes.get_or_create(checksum=_checksum(content), defaults=defaults)[0]


def store_layout(project_id: int, channels: core.Layout) -> Layout:
    defaults = {"content": channels}
    return Layout.objects.get_or_create(project_id=project_id, checksum=_checksum(channels), defaults=defaults)[0]


def extend_panel(panel: Panel, tubes: Sequence[core.PanelTube]) -> dict[str, PanelTube]:
    """Add the tubes and channels that the panel lacks. Gives its tubes by name."""
    rows = {row.name: row for row in panel.tubes.prefetch_related("channels")}
    known = {name: {channel.label for channel in row.channels.all()} for name, row in rows.items()}
    new = [
        PanelTube(project_id=panel.project_id, panel=panel, name=tube.name, set_aside=tube.set_aside)
        for tube in tubes
        if tube.name not in rows
    ]
    rows |= {row.name: row for row in PanelTube.objects.bulk_create(new)}
    Channel.objects.bulk_create(
        _new_channel(rows[tube.name], channel)
        for tube in tubes
        for channel in tube.channels
        if channel.label not in known.get(tube.name, ())
    )
    return rows


@transaction.atomic
def save_channel(*, user: User, channel: Channel) -> Channel:
    """Store a manager's edit. Files keep finding the channel under the label that it had."""
    require(user, Action.CURATE, channel.project_id)
    before = Channel.objects.get(pk=channel.pk)
    if channel.marker != before.marker:
        _name_marker(channel, relabel=channel.label == before.label)
    siblings = list(channel.panel_tube.channels.exclude(pk=channel.pk))
    if taken := [other for other in siblings if name_key(other.label) == name_key(channel.label)]:
        raise InputError(
            f"Tube {channel.panel_tube} has a channel {taken[0]} already. Choose another label or, if the two are the "
            "same, merge them.",
            field="label",
        )
    channel.aliases = [name for name in dict.fromkeys([*channel.aliases, before.label]) if name != channel.label]
    channel.save()
    _follow_label(channel, before.label)
    return channel


@transaction.atomic
def merge_channel(*, user: User, channel: Channel, into: Channel) -> Channel:
    """Declare that what some files call `channel` is what others call `into`."""
    require(user, Action.CURATE, channel.project_id)
    if into.panel_tube_id != channel.panel_tube_id or into.pk == channel.pk:
        raise InputError("Choose another channel of the same tube.", field="into")
    both = [channel.definition, into.definition]
    if any(len(core.locate(both, layout, trusted=True)) == 2 for layout in layouts_of(channel.panel_tube)):
        raise InputError(f"Some files have both {channel} and {into}, so they are not the same.", field="into")
    into.aliases = list(dict.fromkeys([*into.aliases, channel.label, *channel.aliases]))
    into.is_feature = into.is_feature or channel.is_feature or into.kind == Kind.MARKER
    channel.delete()
    into.save()
    _follow_label(into, channel.label)
    return into


def layouts_of(tube: PanelTube) -> Counter[core.Layout]:
    """How many of the tube's files have each layout."""
    counts = dict(tube.acquisitions.order_by().values_list("layout").annotate(files=Count("pk")))
    return Counter({row.definition: counts[row.pk] for row in Layout.objects.filter(pk__in=counts)})


def free_name(rows: QuerySet[Panel] | QuerySet[Recipe], name: str) -> str:
    name = name[:200]
    taken = {each.lower() for each in rows.filter(name__istartswith=name).values_list("name", flat=True)}
    names = (f"{name} ({number})" if number > 1 else name for number in count(1))
    return next(each for each in names if each.lower() not in taken)


def _follow_label(channel: Channel, old: str) -> None:
    """Gates and steps find a channel under its old label too. They take the new one once all tubes agree on it."""
    panel = channel.panel_tube.panel_id
    namesakes = Channel.objects.filter(Q(label=old) | Q(aliases__contains=[old]), panel_tube__panel=panel)
    if namesakes.exclude(label=channel.label).exists():
        return
    for setup in Setup.objects.filter(panel=panel).select_related("recipe"):
        recipe = setup.recipe.definition.relabelled({old: channel.label})
        if recipe != setup.recipe.definition:
            setup.recipe = store_recipe(setup.project_id, setup.recipe.name, recipe.to_json())
            setup.save()


def _name_marker(channel: Channel, *, relabel: bool) -> None:
    if not channel.marker:
        channel.kind = Kind.UNNAMED
        return
    typed = parse_channel(channel.detector, channel.marker)
    if typed.kind is not Kind.MARKER:
        typed = with_marker(typed, standard_marker(channel.marker))
    channel.kind = Kind.MARKER
    channel.marker = typed.marker
    channel.dye = typed.dye or channel.dye
    if relabel:
        channel.label = with_marker(channel.definition, channel.marker).label


def _new_channel(tube: PanelTube, channel: core.PanelChannel) -> Channel:
    row = Channel(project_id=tube.project_id, panel_tube=tube, **asdict(channel))
    row.aliases = list(channel.aliases)
    if channel.kind not in (Kind.MARKER, Kind.SCATTER):
        row.marker = ""
    return row


def _checksum(content: object) -> str:
    return hashlib.sha256(encode(content)).hexdigest()
