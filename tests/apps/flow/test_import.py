import shutil
from pathlib import Path

import pytest
from django.core.files.storage import default_storage

from apps.cohorts.models import Cohort, Sample
from apps.files.models import StoredFile
from apps.flow.models import MarkerAlias, Panel, Recipe, Tube
from apps.imports.models import Import
from apps.imports.services import discard
from cytocore.flow.fcs import read_fcs

B_CELLS = ("CD45", "CD19", "Kappa", "Lambda")


def outcomes(files):
    return {name: line[0] for name, line in files.items()}


def test_every_file_has_an_outcome_and_a_second_run_changes_nothing(bench):
    for name in ("0001.fcs", "0002.LMD", "0003", "0009.fcs"):
        bench.fcs(name)
    shutil.copy(bench.folder / "0001.fcs", bench.folder / "0004.fcs")
    bench.write("0001.pdf", "%PDF-1.4")
    bench.write("sheet.csv", "File;Patient;Label\n1;A;AML\n2;A;aml \n3;B;normal\n4;A;AML\n5;C;normal\n")
    files = bench.load(preset="none")
    assert outcomes(files) == {
        **dict.fromkeys(["0001.fcs", "0002.LMD", "0003"], "imported"),
        **{
            "0004.fcs": "duplicate",
            "0009.fcs": "not in the sheet",
            "0001.pdf": "not used",
            "sheet.csv": "sample sheet",
        },
    }
    assert "The sheet names 1 file not among those given" in bench.warnings
    assert files["0002.LMD"][1:] == ["A", "T1", 300, "One of 2 replicates."]
    pooled = [read_fcs(bench.folder / name).values[:, 2].mean(dtype=float) for name in ("0001.fcs", "0002.LMD")]
    assert bench.means()["A"]["T1:CD3"] == pytest.approx(sum(pooled) / 2)

    before = list(Tube.objects.values())
    Path(default_storage.path(Tube.objects.first().file.key)).write_bytes(b"")  # importing again mends a power cut
    assert outcomes(bench.load())["0001.fcs"] == "unchanged"
    assert list(Tube.objects.values()) == before
    assert (Panel.objects.count(), Recipe.objects.count(), Sample.objects.count()) == (1, 1, 2)


def test_a_preview_and_a_refusal_leave_nothing_behind(bench):
    bench.fcs("P1.fcs")
    assert outcomes(bench.load(commit=False)) == {"P1.fcs": "imported"}
    cut = bench.fcs("P2.fcs")
    cut.write_bytes(cut.read_bytes()[:-500])
    error = bench.attempt().error
    assert error.startswith("P2.fcs: ") and "truncated" in error
    keys = [file.key for file in StoredFile.objects.all()]
    for draft in Import.objects.all():
        discard(draft)
    assert not any(model.objects.exists() for model in (Cohort, Sample, Tube, Panel, Recipe, StoredFile))
    assert not any(map(default_storage.exists, keys))
    assert outcomes(bench.load(skip_damaged=True)) == {"P1.fcs": "imported", "P2.fcs": "damaged"}


def test_a_sheet_that_matches_no_file_is_refused(bench):
    bench.fcs("data/P1.fcs")
    bench.write("sheet.csv", "file,label\nQ7.fcs,AML\n")
    assert "No row of the sheet matches" in bench.attempt("data", "sheet.csv").error


def test_a_zip_imports_with_the_sheet_of_numbers_that_lies_in_it(bench):
    for number in (1, 2):
        bench.write(f"study/{number}.csv", f"FSC-A,CD3\n{number},2\n3,4\n5,6\n")
    bench.write("study/files.csv", "File_Number,Subject_Number,Label\n1,70,0\n2,80,1\n3,90,1\n4,91,0\n")
    shutil.make_archive(bench.folder / "study", "zip", bench.folder / "study")
    assert [line[:2] for line in bench.load("study.zip").values()] == [
        ["imported", "70"],
        ["imported", "80"],
        ["sample sheet", ""],
    ]


def test_a_later_sheet_moves_files_to_their_samples_but_never_silently_from_a_stated_one(bench):
    bench.fcs("data/0001.fcs")
    bench.fcs("data/0002.fcs", B_CELLS)
    assert [line[1] for line in bench.load("data").values()] == ["0001", "0002"]
    bench.write("sheet.csv", "file,patient\n1,A\n2,A\n")
    assert outcomes(bench.load("data", "sheet.csv"))["0001.fcs"] == "moved"
    assert [sample.code for sample in bench.cohort().samples.all()] == ["A"]

    bench.write("sheet.csv", "file,patient\n1,A\n2,B\n")
    assert '0002.fcs is of sample "B" here, and stored under "A"' in bench.attempt("data", "sheet.csv").error
    bench.load("data", "sheet.csv", conflicts="replace")
    assert [tube.sample.code for tube in Tube.objects.all()] == ["A", "B"]


def test_files_of_one_name_are_never_pooled_by_chance(bench):
    for name in ("monday/0001.fcs", "tuesday/0001.fcs", "later/a/0001.fcs", "later/b/0001.fcs"):
        bench.fcs(name)
    for folder in ("monday", "tuesday", "later"):
        bench.load(folder)
    assert Sample.objects.count() == 4


def test_one_file_under_two_patients_is_flagged_until_one_is_excluded(bench):
    from apps.flow.services import set_exclusion

    shutil.copy(bench.fcs("a.fcs"), bench.folder / "b.fcs")
    bench.write("sheet.csv", "file,patient\na,A\nb,B\n")
    bench.load()
    first, second = Tube.objects.all()
    assert [flag["code"] for flag in first.flags + second.flags] == ["duplicate", "duplicate"]
    set_exclusion(user=bench.user, tube_ids=[second.pk], reason="copied by mistake")
    assert not Tube.objects.get(pk=first.pk).flagged
    assert list(bench.means()) == ["A"]


def test_channels_are_matched_by_marker_and_by_the_labs_aliases(bench):
    MarkerAlias.objects.create(project=bench.project, alias="Leu-4", marker="cd3")
    bench.fcs("P1.fcs", levels={"CD3": 300})
    bench.fcs("P2.fcs", ("cd8a ", "CD4", "leu4", "CD 45"), levels={"leu4": 300})
    bench.load(preset="none")
    assert [round(values["T1:CD3"], -1) for values in bench.means().values()] == [300, 300]


def test_a_channel_sheet_can_come_later(bench):
    bench.fcs("data/P1.fcs", [""] * 2, levels={"": 200})
    bench.load("data", preset="none")
    bench.write("channels.csv", "Detector,Marker\nFL1-A,CD34\nFL2-A,CD117\n")
    assert outcomes(bench.load("data", "channels.csv"))["P1.fcs"] == "markers added"
    assert outcomes(bench.load("data"))["P1.fcs"] == "unchanged"
    assert [name.partition(":")[2] for name in bench.means()["P1"]] == ["FSC-A", "CD34", "CD117"]


def test_an_uploaded_matrix_compensates(bench):
    bench.fcs("data/P1.fcs", ("CD3", "CD4"), levels={"CD3": 800, "CD4": 500})
    bench.write("matrix.csv", ",FL1-A,FL2-A\nFL1-A,1,0.5\nFL2-A,0,1\n")
    bench.load("data", "matrix.csv", preset="none")
    assert bench.means()["P1"]["T1:CD4"] == pytest.approx(100, abs=2)
    bench.write("matrix.csv", ",FL1-A,FL2-A\nFL1-A,1,0.5\nFL2-A,?,1\n")
    assert bench.attempt("data", "matrix.csv").error.startswith("matrix.csv: Row 3 of the matrix")


def test_tables_are_not_mixed_with_raw_files_unasked(bench):
    bench.fcs("P1.fcs")
    bench.write("P2.csv", "FSC-A,CD3\n1,2\n3,4\n5,6\n")
    assert "both FCS files (P1.fcs) and tables of events (P2.csv)" in bench.attempt().error


def test_more_files_keep_the_cohorts_scale(bench):
    bench.fcs("first/P1.fcs")
    wide = bench.fcs("second/P2.fcs")
    wide.write_bytes(wide.read_bytes().replace(b"\f1024\f", b"\f8192\f"))
    bench.load("first")
    bench.load("second", preset="fluorescence")
    assert Recipe.objects.count() == 1


def test_what_lies_beside_the_tubes_is_neither_pooled_with_them_nor_taken_for_their_sheet(bench):
    for name in ("P1_a.fcs", "P1_b.fcs", "P1_Unstained.fcs"):
        bench.fcs(name)
    bench.write("labels.csv", "patient,label\nP1,AML\n")
    bench.write("statistics.csv", "Sample,Lymphocytes\nP1_a.fcs,12.5\n")
    found = outcomes(bench.load(commit=False))
    assert [found[name] for name in ("P1_b.fcs", "P1_Unstained.fcs", "statistics.csv")] == [
        "imported",
        "control",
        "not used",
    ]
    assert "pooled, such as P1_a.fcs and P1_b.fcs" in bench.warnings
