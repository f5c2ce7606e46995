"""The page of one version of a saved set."""

from django.urls import reverse

from apps.core.wording import plural
from apps.jobs.kinds import kind_of
from apps.jobs.reports.blocks import Button, Link, Report, Table
from apps.populations.datasets import table_name
from apps.populations.models import PopulationSet
from apps.populations.reports.finding import analysis_button, map_figures
from apps.projects.models import Action


def set_report(saved: PopulationSet) -> Report:
    versions = list(saved.cohort.population_sets.filter(name=saved.name).select_related("author").defer("content"))
    count = sum(len(tube.populations) for tube in saved.tubes)
    populations = Table(
        "populations",
        "Populations",
        ["Tube", "Population", "Clusters"],
        [[tube.tube, each.name, len(each.clusters)] for tube in saved.tubes for each in tube.populations],
        "Each is a data set of every analysis, called “within” and its name.",
    )
    history = Table(
        "versions",
        "Versions",
        ["Version", "Saved by", "On"],
        [[Link(each.version, each.get_absolute_url()), str(each.author), each.created] for each in versions],
    )
    figures = map_figures(saved.job, kind_of(saved.job).result(saved.job), saved.tubes) if saved.job else []
    provenance: dict[str, object] = {"Cohort": Link(saved.cohort, saved.cohort.get_absolute_url())}
    if saved.job:
        provenance["Found by"] = Link(saved.job, saved.job.get_absolute_url())
    is_current = saved == versions[0]
    return Report(
        f"“{saved.name}” names {plural(count, 'population')} of {saved.cohort}.",
        [*figures, populations, history],
        [] if is_current else [f"Analyses use version {versions[0].version}. To go back to this one, save it again."],
        _buttons(saved, is_current),
        provenance=provenance,
    )


def _buttons(saved: PopulationSet, is_current: bool) -> list[Button]:
    def page(label: str, name: str) -> Button:
        return Button(label, reverse(f"admin:populations_populationset_{name}", args=[saved.pk]), needs=Action.ANALYSE)

    buttons = [Button("Explore and edit", saved.explorer_url, primary=True)] if saved.job_id else []
    if is_current:
        buttons += [
            analysis_button("Compare groups", saved.cohort_id, "compare_groups", dataset=table_name(saved.name)),
            analysis_button("Counts and medians", saved.cohort_id, "gate_statistics"),
            analysis_button("Export cells", saved.cohort_id, "export_cells", populations=saved.name),
        ]
    return [*buttons, page("Apply to a cohort", "apply"), page("Delete", "remove")]
