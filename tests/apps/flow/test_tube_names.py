from django.urls import reverse

from apps.flow.models import PanelTube


def test_a_tube_cannot_take_the_name_of_another(bench, admin_as):
    bench.fcs("P1_a.fcs")
    bench.fcs("P1_b.fcs", ("CD45", "CD19", "CD20", "CD10"))
    bench.load()
    second = PanelTube.objects.get(name="T2")
    typed = {"name": "t1", "channels-TOTAL_FORMS": 0, "channels-INITIAL_FORMS": 0}
    page = admin_as(bench.user).post(reverse("admin:flow_paneltube_change", args=[second.pk]), typed)
    assert "This name is taken" in page.text
    assert PanelTube.objects.get(pk=second.pk).name == "T2"
