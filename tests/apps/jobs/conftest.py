import pytest


@pytest.fixture
def kind(monkeypatch):
    from apps.jobs.kinds import KINDS
    from tests.apps.jobs.squares import Squares

    monkeypatch.setitem(KINDS, "squares", Squares())
    return KINDS["squares"]


@pytest.fixture
def cohort(project):
    from apps.cohorts.models import Annotation, Cohort, Patient, Study

    study = Study.objects.create(project=project, name="study")
    cohort = Cohort.objects.create(project=project, name="cohort")
    for code in ("=1+1", "<b>\x1b[2J"):
        patient = Patient.objects.create(project=project, study=study, code=code)
        sample = cohort.samples.create(project=project, study=study, patient=patient, code=code)
        Annotation.objects.create(project=project, sample=sample, name="Label", value="AML")
    return cohort


@pytest.fixture
def analyst(member):
    return member("analyst")


@pytest.fixture
def job(kind, cohort, analyst):
    from apps.analyses.services import queue_analysis

    return queue_analysis(user=analyst, cohort=cohort, kind="squares", params={})
