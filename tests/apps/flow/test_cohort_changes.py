"""Whether a cohort has changed is told from the trail and a few samples. Freezing it whole gives the true answer."""

import random
import shutil

import pytest
from django.db import connection, transaction

from apps.analyses import snapshots
from apps.analyses.differences import SampleChange
from apps.analyses.models import Snapshot, SnapshotComparison
from apps.analyses.snapshots import cohort_changed, differences_from, freeze
from apps.audit.models import Entry
from apps.cohorts.models import Annotation, Patient, Sample
from apps.cohorts.summaries import cohort_summary
from apps.files import cache
from apps.flow.models import AdjustedGate, Channel, Tube
from apps.imports.models import FeatureRow, FeatureSet

SAMPLES = 10
STEPS = 150


@pytest.fixture
def cohort(bench):
    """S9 is of the study, and not of the cohort. A few samples have a stain or a table that the others lack."""
    rows = ["file,sample,patient,label,age"]
    for number in range(SAMPLES):
        bench.fcs(f"S{number}.fcs", keywords={"$CYT": "other" if number in (4, 6) else "usual"})
        rows.append(f"S{number}.fcs,S{number},P{number // 2},{'AML' if number % 2 else 'normal'},{30.5 + number // 2}")
    bench.write("sheet.csv", "\n".join(rows))
    bench.load()
    cohort = bench.cohort()
    cohort.samples.remove(sample(9))
    table = FeatureSet.objects.create(project=cohort.project, name="table", features=["CD3"], width=1)
    FeatureRow.objects.create(project=cohort.project, table=table, sample=sample(7), sha256="a", values=b"\0" * 8)
    return cohort


@pytest.fixture
def snapshot(bench, cohort):
    return bench.run("extract_features", dataset="flow").snapshot


def sample(number):
    return Sample.objects.get(code=f"S{number}")


def labels(number):
    return Annotation.objects.filter(sample=sample(number), name="label")


def changed(snapshot):
    return cohort_changed(Snapshot.objects.defer(*Snapshot.BULKY).get(pk=snapshot.pk))


def edit(cohort, chance):
    """Makes one edit, and gives the function that undoes it."""
    chosen, other = chance.sample(list(Sample.objects.all()), 2)
    tube = chance.choice(Tube.objects.all())

    def update(row, **values):
        rows = type(row).objects.filter(pk=row.pk)
        before = rows.values(*values).get()
        rows.update(**values)
        return lambda: rows.update(**before)

    def toggle_membership():
        change = cohort.samples.remove if cohort.samples.contains(chosen) else cohort.samples.add
        change(chosen)
        return toggle_membership

    def adjust_gate():
        name = f"gate {chance.random()}"
        return AdjustedGate.objects.create(
            project=cohort.project, cohort=cohort, tube=tube, name=name, content={}
        ).delete

    annotation = chance.choice(Annotation.objects.all())
    edits = [
        lambda: update(annotation, value="7"),
        lambda: update(annotation, kind="text"),
        lambda: update(chosen, code=f"{chosen.code}x"),
        lambda: update(chosen, patient=other.patient),
        lambda: update(chosen.patient, assumed=not chosen.patient.assumed),
        lambda: update(tube, exclusion="clogged"),
        lambda: update(tube, instrument=chance.choice(["usual", "other", "third"])),
        lambda: update(tube, sample=other),
        lambda: update(tube, events=1),  # no snapshot holds it
        lambda: update(chance.choice(Channel.objects.all()), is_state=True),
        lambda: update(FeatureSet.objects.get(), features=["CD4"]),
        lambda: update(FeatureRow.objects.get(), sha256="b"),
        toggle_membership,
        adjust_gate,
    ]
    return chance.choice(edits)()


def test_the_answer_is_that_of_freezing_the_whole_cohort_through_random_edits_and_undoings(cohort, snapshot):
    chance, undoings, answers = random.Random(0), [], []
    for _ in range(STEPS):
        if undoings and chance.random() < 0.6:
            undoings.pop()()
        else:
            undoings.append(edit(cohort, chance))
        if chance.random() < 0.03:  # as for a snapshot of an earlier release, on a new host
            SnapshotComparison.objects.all().delete()
            shutil.rmtree(cache.folder(cohort.project_id) / "snapshots", ignore_errors=True)
        if chance.random() < 0.7:
            answers.append(freeze(cohort).digest != snapshot.digest)
            assert changed(snapshot) == answers[-1]
    assert min(answers.count(True), answers.count(False)) > 15


def test_only_the_edited_sample_and_a_few_others_are_frozen_again(snapshot, monkeypatch):
    frozen = []
    monkeypatch.setattr(snapshots, "freeze", lambda cohort, ids: frozen.append(ids) or freeze(cohort, ids))
    labels(9).update(value="normal")
    assert not changed(snapshot)
    assert not frozen

    labels(3).update(value="normal")
    Tube.objects.filter(sample=sample(5)).update(exclusion="clogged")
    assert differences_from(snapshot).samples == {
        sample(3).pk: SampleChange(annotations={"label"}),
        sample(5).pk: SampleChange(measurements=True),
    }
    assert changed(snapshot)
    (ids,) = frozen
    assert len(ids) <= 6  # with the first, and one each for two stains and a table


def test_an_edit_that_commits_after_a_later_one_is_noticed(cohort, snapshot):
    def classes():
        return cohort_summary(cohort).annotations[0].classes

    slow = connection.copy()
    slow.set_autocommit(False)
    slow.cursor().execute("UPDATE cohorts_annotation SET value = 'normal' WHERE id = %s", [labels(3).get().pk])
    labels(9).update(value="normal")
    assert (changed(snapshot), classes()["AML"]) == (False, 4)
    slow.commit()
    slow.close()
    assert (changed(snapshot), classes()["AML"]) == (True, 3)


def test_an_edit_that_is_rolled_back_leaves_nothing_remembered(cohort, snapshot):
    with transaction.atomic():
        labels(3).update(value="normal")
        assert (changed(snapshot), cohort_summary(cohort).annotations[0].classes["AML"]) == (True, 3)
        transaction.set_rollback(True)
    labels(9).update(value="normal")
    assert (changed(snapshot), cohort_summary(cohort).annotations[0].classes["AML"]) == (False, 4)


def test_a_file_that_was_moved_to_a_patient_who_then_withdrew_is_missed(bench, cohort, snapshot):
    from apps.analyses.withdrawal.services import withdraw

    outsider = Patient.objects.create(project=cohort.project, study=sample(9).study, code="outsider")
    Sample.objects.filter(code="S9").update(patient=outsider)
    assert not changed(snapshot)
    representatives = snapshots.IndexedSnapshot.of(cohort.project_id, snapshot.digest, None).representatives
    loser = cohort.samples.exclude(pk__in=representatives).first()
    Tube.objects.filter(sample=loser).update(sample=sample(9))
    withdraw(user=bench.user, patient=outsider)
    assert Entry.objects.get(model="flow.tube", fields=["sample_id"]).before is None
    assert differences_from(snapshot).samples == {loser.pk: SampleChange(measurements=True)}


def test_studies_that_spell_or_type_an_annotation_differently_are_no_change(bench, cohort):
    labels(1).update(value="aml")
    labels(2).update(kind="text")
    snapshot = bench.run("extract_features", dataset="flow").snapshot
    for number in (2, 3):
        before = labels(number).get().value
        labels(number).update(value="MDS")
        assert changed(snapshot)
        labels(number).update(value=before)
        assert not changed(snapshot)


def test_remembered_counts_of_tubes_follow_their_edits(bench, cohort, admin_as):
    def shown():
        page = browser.get(cohort.get_absolute_url()).context
        in_use = browser.get(f"/admin/flow/tube/?cohort={cohort.pk}&state=good").context["cl"].result_count
        return page["files"], page["flagged"], page["excluded"], page["columns"][0][-1], in_use

    browser = admin_as(bench.user)
    Tube.objects.update(flags=[])
    assert shown() == (9, 0, 0, 9, 9)
    Tube.objects.filter(sample__code__in=["S1", "S2"]).update(flags=[{"code": "noise", "message": "Noisy."}])
    assert shown() == (9, 2, 0, 9, 7)
    Tube.objects.filter(sample__code__in=["S2", "S3", "S9"]).update(exclusion="clogged")
    assert shown() == (9, 1, 2, 7, 6)
    Tube.objects.filter(sample=sample(3)).update(sample=sample(4))  # beside a file that is in use
    assert shown() == (9, 1, 2, 7, 6)
    cohort.samples.remove(sample(0))
    assert shown() == (8, 1, 2, 6, 5)
