import numpy as np
import pytest

from cytocore.errors import InputError
from cytocore.targets import define_classes, define_survival, is_control


@pytest.mark.parametrize(
    ("control", "case"),
    [
        ("normal", "AML"),
        ("-", "+"),
        ("0", "1"),
        ("Healthy control", "Crohn's disease"),
        ("HIV-", "HIV+"),
        ("normal", "abnormal"),
        ("normal", "not normal"),
        ("non-AML", "AML"),
        ("healthy_donor", "CLL"),
    ],
)
def test_the_class_not_named_like_a_control_is_positive(control, case):
    target = define_classes([case, control, case])
    assert (target.classes, target.codes.tolist()) == ((control, case), [1, 0, 1])


def test_positive_is_asked_for_rather_than_guessed():
    with pytest.raises(InputError, match='"ALL" or "AML"'):
        define_classes(["AML", "ALL"])
    with pytest.raises(InputError, match="ALL, AML"):
        define_classes(["AML", "ALL"], positive="CLL")
    assert define_classes(["AML", "ALL"], positive="all").positive == "ALL"
    assert define_classes(["M1", "M2", "M3"], positive="M3").classes == ("not M3", "M3")


def test_a_notebooks_labels_may_be_numbers_but_not_gaps():
    assert define_classes(np.array([1, 0, 1])).classes == ("0", "1")
    assert define_classes([2, 0, 1], positive=0).classes == ("not 0", "0")
    with pytest.raises(InputError, match="no label"):
        define_classes([1, 0, np.nan])


@pytest.mark.parametrize(
    "name",
    ["non-APL AML", "AML normal karyotype", "AML FLT3-", "ALL Ph-", "non-Hodgkin lymphoma", "triple negative"],
)
def test_a_disease_with_a_controls_word_in_its_name_is_no_control(name):
    assert not is_control(name)
    assert define_classes([name, "Healthy bone marrow donors"]).positive == name
    for other in "remission", "Hodgkin lymphoma":
        with pytest.raises(InputError, match="Say which class"):
            define_classes([name, other])


@pytest.mark.parametrize(
    ("time", "event", "message"),
    [
        ([1, -2], [1, 0], "time of sample 2"),
        ([1, None], [1, 0], "time of sample 2"),
        ([1, 2], [2, 1], "event of sample 1"),
        ([1, 2], [0, 0], "No patient had the event"),
        ([1, 2], [1], "one time and one event"),
    ],
)
def test_times_and_events_that_cannot_be_used_are_refused(time, event, message):
    with pytest.raises(InputError, match=message):
        define_survival(time, event)


def test_a_part_of_a_target_numbers_its_patients_anew():
    part = define_survival([5, 6, 7, 8], [True, False, True, True], ["a", "b", "b", "c"]).take(np.array([1, 2, 3]))
    assert (part.time.tolist(), part.event.tolist()) == ([6, 7, 8], [False, True, True])
    assert part.patients.tolist() == [0, 0, 1]
