import pytest

from cytocore.tables import follow_up


@pytest.mark.parametrize(
    ("name", "values", "events"),
    [
        ("OS_STATUS", ["0", "1"], ["1"]),
        ("Status", ["0.0", "1.0"], ["1.0"]),
        ("Overall Survival Status", ["DECEASED", "LIVING"], ["DECEASED"]),
        ("Disease Free Status", ["0:DiseaseFree", "1:Recurred/Progressed"], ["1:Recurred/Progressed"]),
        ("DFS_STATUS", ["Disease Free", "Recurred/Progressed"], ["Recurred/Progressed"]),
        ("relapse", ["N", "Y"], ["Y"]),
        ("event", ["FALSE", "TRUE"], ["TRUE"]),
        ("outcome", ["alive with disease", "died of disease", "lost to follow-up"], ["died of disease"]),
        ("Status", ["1", "2"], None),
        ("Status", ["0", "1", "2"], None),
        ("censored", ["0", "1"], None),
        ("Alive", ["no", "yes"], None),
        ("Survival", ["0", "1"], None),
        ("Status", ["alive", "dead", "relapsed"], None),
        ("Status", ["A", "D"], None),
    ],
)
def test_an_event_is_read_only_where_it_cannot_be_read_the_other_way(name, values, events):
    assert follow_up.event_values(name, values) == events


@pytest.mark.parametrize(
    ("text", "months"),
    [("14", 14), ("14 mo", 14), ("1,5 years", 18), ("2y", 24), ("1e1", 10), (">60", None), ("n", None)],
)
def test_durations_come_in_one_unit(text, months):
    assert follow_up.duration_in("months", text) == pytest.approx(months)


def test_each_time_goes_with_the_event_of_its_endpoint():
    times = ["Disease Free (Months)", "Overall Survival (Months)"]
    events = ["Disease Free Status", "Overall Survival Status"]
    assert follow_up.pair_up(times, events) == list(zip(times, events, strict=True))
    assert follow_up.pair_up(["EFS.time", "OS.time"], ["Vital status", "EFS"]) == [
        ("EFS.time", "EFS"),
        ("OS.time", "Vital status"),
    ]
    assert follow_up.pair_up(["Survival (days)"], ["Status"]) == [("Survival (days)", "Status")]
