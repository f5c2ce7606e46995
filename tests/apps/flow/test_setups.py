from apps.flow.models import Panel, PanelTube, Setup, Tube
from apps.flow.panels import setup_of, store_recipe


def test_without_a_choice_a_cohort_has_the_panel_of_most_tubes_whatever_their_recipes(bench):
    for number in range(5):
        bench.fcs(f"S{number}.fcs")
    bench.load()
    Setup.objects.all().delete()
    usual = Panel.objects.get()
    rare = Panel.objects.create(project=bench.project, name="rare")
    rare_tube = PanelTube.objects.create(project=bench.project, panel=rare, name="T1")
    ids = list(Tube.objects.values_list("pk", flat=True))
    Tube.objects.filter(pk__in=ids[:2]).update(panel_tube=rare_tube)
    Tube.objects.filter(pk=ids[2]).update(recipe=store_recipe(bench.project.pk, "raw", {"steps": [], "gates": []}))

    assert setup_of(bench.cohort()) == (usual, None)
