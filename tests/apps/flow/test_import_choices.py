"""What an import decides from the files' values, and what it takes from a workspace."""

import numpy as np
import pytest

from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Patient
from apps.flow.gating.services import change_recipe, recipe_of
from apps.flow.models import AdjustedGate, Channel
from tests.cytocore.flow.workspaces import population, rectangle, sample, workspace

BRIGHT = {"type": "rectangle", "name": "Bright", "axes": [{"channel": "CD3"}], "bounds": [[0.5, None]]}


def table(job, key):
    assert (job.status, job.error) == ("succeeded", "")
    return next(each["rows"] for each in job.result["tables"] if each["key"] == key)


def write_table(bench, name, values):
    bench.write(name, "\n".join(["FSC-A,CD3,CD19", *(",".join(map(str, row)) for row in values.tolist())]))


def test_transformed_files_are_left_as_they_are_and_never_join_linear_ones(bench):
    bench.fcs("finished/P1.fcs", ("CD3",), levels={"CD3": 0}, keywords={"SPILL": "2,FSC-A,FL1-A,1,0.4,0,1"})
    assert "transformed already" in table(bench.attempt("finished"), "recipe")[0][0]
    assert abs(bench.means()["P1"]["T1:CD3"]) < 1
    bench.fcs("linear/P2.fcs", ("CD3",))
    error = bench.attempt("linear").error
    assert "Linear values: P2.fcs" in error and "transformed already: the cohort's earlier files" in error


def test_tables_on_two_scales_are_stopped_and_named(bench):
    random = np.random.default_rng(0)
    for number in 1, 2:
        write_table(bench, f"P{number}.csv", random.lognormal(10, 1, (100, 3)))
        write_table(bench, f"Q{number}.csv", random.integers(0, 1024, (100, 3)))
    error = bench.attempt().error
    assert "Linear values: P1.csv, P2.csv." in error and "1023: Q1.csv, Q2.csv." in error
    assert bench.attempt(mixed_scales=True, commit=False).error == ""


def test_a_new_cohort_takes_no_dye_from_another_and_its_sheet_marks_states(bench):
    bench.fcs("dyed/P1.fcs", ("CD3 FITC", "pS6 PE"))
    bench.fcs("plain/P2.fcs", ("CD3", "pS6"))
    bench.write("plain/panel.csv", "fcs_colname,antigen,marker_class\nFL1-A,CD3,type\nFL2-A,pS6,state\n")
    bench.load("dyed", cohort="dyed")
    assert table(bench.attempt("plain"), "panel")[0][2] == "FSC-A, CD3, pS6"
    assert [channel.label for channel in Channel.objects.filter(is_state=True)] == ["pS6"]
    assert bench.source().shared.states == ("pS6",)


def test_a_cohort_cannot_be_given_an_unrelated_panel(bench, api_as):
    bench.fcs("t/P1.fcs")
    bench.fcs("b/P2.fcs", ("CD45", "CD19", "Kappa", "Lambda"))
    bench.load("t")
    bench.load("b", cohort="b")
    url, api = f"/api/v1/setups/{bench.cohort().flow_setup.pk}/", api_as(bench.user)
    assert "None of this panel's tubes" in api.patch(url, {"panel": bench.cohort("b").flow_setup.panel_id}, "json").text
    assert api.patch(url, {"panel": bench.cohort().flow_setup.panel_id}, "json").status_code == 200


def test_class_folders_are_offered_as_the_label(bench):
    for name in "AML/P1", "AML/P2", "healthy/P3", "healthy/P4":
        bench.fcs(f"{name}.fcs")
    bench.load(commit=False)
    assert "The samples lie in the folders AML, healthy" in bench.warnings
    bench.load(folders_as_label=True)
    assert [member.annotations["label"] for member in bench.source().members] == ["AML", "AML", "healthy", "healthy"]


def test_a_reference_that_is_in_every_batch_is_a_sample_in_each(bench):
    rows = [("P1", "A"), ("P2", "B"), ("R", "A"), ("R", "B")]
    for number in range(4):
        bench.fcs(f"{number}.fcs")
    bench.write("sheet.csv", "\n".join(["file,specimen,batch", *(f"{n}.fcs,{a},{b}" for n, (a, b) in enumerate(rows))]))
    bench.write("days.csv", "file,day\n0.fcs,1\n1.fcs,1\n2.fcs,2\n3.fcs,2")
    bench.load()
    found = {(member.sample, member.patient, member.annotations["batch"]) for member in bench.source().members}
    assert found == {("P1", "P1", "A"), ("P2", "P2", "B"), ("R-A", "R", "A"), ("R-B", "R", "B")}
    assert "A table with ids lies among the files and was not used" in bench.warnings


@pytest.mark.parametrize("preset", ["fluorescence", "none"])
def test_gates_stay_when_more_files_come_with_a_preset(bench, preset):
    bench.fcs("first/P1.fcs")
    bench.fcs("second/P2.fcs")
    bench.load("first")
    change_recipe(user=bench.user, cohort=bench.cohort(), gates=[BRIGHT])
    bench.load("second", preset=preset)
    (gate,) = recipe_of(bench.cohort()).definition.gates
    assert (gate.bounds[0][0] == 0.5) == (preset == "fluorescence")
    assert [row["gates"][0]["events"] for row in bench.run("gate_statistics").result["samples"]] == [300, 300]


def test_a_workspace_brings_its_gates_matrix_groups_and_adjustments(bench):
    def described(number, low):
        gate = population("CD4+", rectangle({"Comp-FL2-A": (low, None)}), count=300 if number != 2 else 250)
        return sample(f"P{number}.fcs", gate, population("Odd", "<gating:Blob/>"), spillover=0.5, key=number)

    for number, level in (1, 600), (2, 600), (3, 400):
        bench.fcs(f"data/P{number}.fcs", ("CD3", "CD4"), levels={"CD3": 400, "CD4": level})
    samples = described(1, 300), described(2, 300), described(3, 100), described(4, 300)
    (bench.folder / "gates.wsp").write_bytes(workspace(*samples, groups={"treated": [1, 2], "untreated": [3]}))
    job = bench.attempt("data", "gates.wsp")
    assert [row[2:] for row in table(job, "counts")] == [[300, 300, 0], [250, 300, 50], [300, 300, 0]]
    assert table(job, "gates") == [["CD4+", "", 3, 1]]
    assert table(job, "gates-left-out")[0][:2] == ["Odd", 3]
    assert "1 of 3 counts differ" in " ".join(job.result["warnings"])
    assert recipe_of(bench.cohort()).definition.steps[1].matrix.rows == ((1, 0.5), (0, 1))
    assert [member.annotations["FlowJo group"] for member in bench.source().members] == [*["treated"] * 2, "untreated"]
    assert [row["gates"][0]["events"] for row in bench.run("gate_statistics").result["samples"]] == [300] * 3
    assert len(bench.means(dataset="within CD4+")) == 3

    before = recipe_of(bench.cohort()), list(AdjustedGate.objects.values())
    (bench.folder / "data/copy.wsp").write_bytes((bench.folder / "gates.wsp").read_bytes())
    bench.load("data", "gates.wsp")
    assert "was not used" not in bench.warnings
    assert (recipe_of(bench.cohort()), list(AdjustedGate.objects.values())) == before
    (bench.folder / "gates.wsp").write_bytes(workspace(described(1, 900)))
    assert "Gate “CD4+” of P1.fcs has another shape" in bench.attempt("data", "gates.wsp").error


def test_a_withdrawn_patients_files_are_left_out_and_only_counted(bench):
    for name in "K17.fcs", "K18.fcs":
        bench.fcs(name)
    bench.write("sheet.csv", "file,patient\nK17,K17\nK18,K18\n")
    bench.load()
    withdraw(user=bench.user, patient=Patient.objects.get(code="K17"))
    for _ in range(2):
        job = bench.attempt()
        assert "Left out: 1 file of patients who have withdrawn." in job.result["warnings"]
        assert "K17" not in str(job.result)
        bench.fcs("K17.fcs")  # exported anew
    assert [patient.code for patient in Patient.objects.all()] == ["K18"]
