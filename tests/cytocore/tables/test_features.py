import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cytocore.errors import InputError
from cytocore.tables.features import read_features
from cytocore.tables.reading import read_table


def features(text, *sheets, **roles):
    return read_features(read_table(text.encode(), "t.csv"), roles, [read_table(sheet.encode()) for sheet in sheets])


def test_an_id_or_a_label_is_never_a_feature():
    header = ",subject,lab_id,label,HIV,grp,age,n,CD45,T1:y"
    rows = [f"{i},{100 - i},{i * i},{i % 2},{i % 2},{i % 3 + 1},{40 + 3 * i},{i + 1},0.{i}5,{i % 2}" for i in range(9)]
    found = features("\n".join([header, *rows]))
    assert found.names == ["CD45", "T1:y"]
    assert list(found.sheet.kinds) == ["lab_id", "label", "HIV", "grp", "age"]
    assert "age" in features("\n".join([header, *rows]), age="feature").names


def test_a_gating_programs_export_is_read_without_its_summary_rows():
    found = features(
        ",Lymph | Freq. of Parent\na1.fcs,12.5 %\nb2.fcs,40 %\nMean,26.25 %\nSD,19.4 %", "id,label\nB2,AML"
    )
    assert [(row.sample_id, row.values) for row in found.sheet.rows] == [("a1", {}), ("B2", {"label": "AML"})]
    assert found.values.tolist() == [[12.5], [40]]


def test_a_patient_column_that_is_named_by_hand_may_repeat():
    found = features("who,label,a\nP1,AML,0.5\nP2,normal,1.5\nP1,normal,2.5", "patient,site\nP1,Ulm", who="patient")
    assert [(row.patient, row.sample, row.values) for row in found.sheet.rows] == [
        ("P1", "P1-1", {"label": "AML", "site": "Ulm"}),
        ("P2", "P2-1", {"label": "normal"}),
        ("P1", "P1-2", {"label": "normal", "site": "Ulm"}),
    ]
    assert found.values.tolist() == [[0.5], [1.5], [2.5]]


def test_gaps_stay_gaps_and_are_reported():
    found = features("id,a,b,c\nP1,0.5,,\nP2,1.5,2.5,\nP3,2.5,0.5,1.5\nP4,,,")
    assert found.names == ["a", "b"]
    assert_array_equal(found.values, [[0.5, np.nan], [1.5, 2.5], [2.5, 0.5]])
    assert "P1" in found.sheet.notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a\nP1,0.5\nP2,1.5\nP1,2.5", "row 4: P1 is also in row 2"),
        ("id,a\nP1,0.5\nP2,1.5\nP3,about 2", 'row 4: "about 2" in column "a" is not a number'),
        ("id,label\nP1,AML", "no column holds measurements"),
        ("a,b\n0.5,1.5\n0.7,2.5", "no column names the file, the patient or the sample"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        features(text)


def test_the_long_table_of_the_aml_study_gives_its_wide_one(reference_data):
    long, wide = (
        read_features(read_table(reference_data / "aml-359" / name))
        for name in ("per_tube_statistics.csv", "means_and_sds.csv")
    )
    assert wide.values.shape == (359, 98)
    assert_array_equal(long.values[:, [long.names.index(name) for name in wide.names]], wide.values)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Data Set,Gate,%Gated\nP1,A,0.5\nP1,B,1.5\nP2,A,2.5\nP2,B,3.5", ["A:%Gated", "B:%Gated"]),
        ("id,Gate,Statistic,x\nP1,A,mean,0.5\nP1,A,sd,1.5\nP2,A,mean,2.5\nP2,A,sd,3.5", ["mean:x", "sd:x"]),
    ],
)
def test_rows_for_each_gate_or_statistic_are_laid_side_by_side(text, names):
    found = features(text)
    assert (found.names, [row.sample for row in found.sheet.rows]) == (names, ["P1", "P2"])
    assert found.values.tolist() == [[0.5, 1.5], [2.5, 3.5]]


def test_a_statistic_that_only_some_gates_have_is_kept_for_those():
    rows = [f"P{i},All,{i}000,N/A\nP{i},Blasts,{i}50,{i}.5" for i in (1, 2, 3)]
    found = features("\n".join(["Data Set,Gate,Number,Y-Med", *rows]))
    assert found.names == ["All:Number", "Blasts:Number", "Blasts:Y-Med"]
    assert found.values[0].tolist() == [1000, 150, 1.5]


def test_keywords_and_dates_in_an_export_are_no_features():
    found = features("Sample,Drawn,$TOT,Class switched %\n1: a.fcs,45306,10000,0.5\n2: b.fcs,45377,25000,1.5")
    assert (found.names, [row.sample for row in found.sheet.rows]) == (["Class switched %"], ["a", "b"])


@pytest.mark.parametrize("heading", ["", "Data Set"])
def test_a_sheets_ids_are_found_within_the_names_of_an_export(heading):
    names = [f"Specimen_{name}" + ("" if heading else ".fcs") for name in ("P01_a", "P01_b", "P12_a", "P3_a")]
    export = "\n".join([f"{heading},x", *(f"{name},{row}.5" for row, name in enumerate(names))])
    found = features(export, "patient,label\nP1,AML\nP12,normal").sheet
    assert [(row.patient, row.values.get("label")) for row in found.rows] == [
        ("P1", "AML"),
        ("P1", "AML"),
        ("P12", "normal"),
        ("", None),
    ]
    assert found.notes[1:] == ["No row of the sheet names Specimen_P3_a."]
    with pytest.raises(InputError, match="No row of the sheet matches"):
        features(export, "patient,label\nK7,AML\nK8,normal")


@pytest.mark.parametrize(
    ("text", "sheets"),
    [
        ("cluster_id,cluster_name,P1,P2\nK1,Blast,10,25\nK2,Other,31,47", []),
        ("cluster,name,P1,P2\n1,Blast,10,25\n2,Other,31,47", []),
        (",P1.fcs,P2.fcs\nBlast,10,25\nOther,31,47", []),
        (",P1,P2\nBlast,10,25\nOther,31,47", ["patient,label\nP1,AML\nP2,normal"]),
    ],
)
def test_a_table_on_its_side_is_turned(text, sheets):
    found = features(text, *sheets)
    assert ([row.sample for row in found.sheet.rows], found.names) == (["P1", "P2"], ["Blast", "Other"])
    assert found.values.tolist() == [[10, 31], [25, 47]]
    assert "each column was read as a sample" in found.sheet.notes[0]


@pytest.mark.parametrize(
    ("text", "sheets"),
    [
        (",S1,S2,S3\n1,10,25,7\n2,31,47,9", ["sample,visit\nS1,1\nS2,2\nS3,1"]),
        (",S1,S2,S3\n1,0.25,0.5,0.9\n2,0.75,0.5,0.1", []),
        (",cluster_id,S1,S2,S3\n1,1,10,25,7\n2,2,31,47,9", []),
        (",S1,S2,S3\nMC1,10,25,7\nMC2,31,47,9", []),
        ("Clusters,p_adj,S1,S2,S3,Total\n1,0.5,10,25,7,42\n2,0.1,31,47,9,87", []),
    ],
)
def test_numbered_clusters_are_no_samples_and_neither_are_their_statistics(text, sheets):
    found = features(text, *sheets)
    assert ([row.sample for row in found.sheet.rows], found.values.shape) == (["S1", "S2", "S3"], (3, 2))


@pytest.mark.parametrize("heading", ["pop", "filter", "meta20", "antigen", "variable"])
def test_long_tables_keep_the_share_of_the_parent(heading):
    found = features(f"sample,{heading},%Parent\nS1,a,1.5\nS1,b,2.5\nS2,a,3.5\nS2,b,4.5")
    assert (found.names, found.values.tolist()) == (["a:%Parent", "b:%Parent"], [[1.5, 2.5], [3.5, 4.5]])


def test_the_numbers_of_the_rows_of_an_r_table_are_no_samples():
    text = ",Var1,Var2,Freq\n1,1,S1,15\n2,2,S1,25\n3,1,S2,35\n4,2,S2,46"
    with pytest.raises(InputError, match="Set one as the sample column"):
        features(text)
    assert features(text, Var2="sample").values.tolist() == [[15, 25], [35, 46]]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("ID,diagnosis,CD3,CD4\nMC1,AML,1.5,2.5\nMC2,normal,1.7,2.6", ["CD3", "CD4"]),
        ("patient,visit,meta1,Gates\nP1,1,1.5,12\nP1,2,2.5,27\nP2,1,1.2,22\nP2,2,1.1,41", ["meta1", "Gates"]),
    ],
)
def test_names_that_only_sound_like_clusters_change_no_shape(text, names):
    assert features(text).names == names


def test_a_table_is_not_turned_against_the_users_word():
    assert features("cluster,a,b\nK1,1.5,2.5\nK2,3.5,4.5", cluster="sample").names == ["a", "b"]


@pytest.mark.parametrize(
    ("gates", "names"),
    [
        (["live,root", "live/CD3,live"], ["live:Count", "live/CD3:Count"]),
        (["CD4,live", "CD4,T cells"], ["of live:Count", "of T cells:Count"]),
        (["CD4,live", "CD4,T", "CD8,T"], ["CD4 of live:Count", "CD4 of T:Count", "CD8 of T:Count"]),
    ],
)
def test_a_long_table_may_name_each_populations_parent(gates, names):
    rows = [f"P{sample}.fcs,{gate},{sample}{at * at}7" for sample in (1, 2, 3) for at, gate in enumerate(gates)]
    found = features("\n".join(["name,Population,Parent,Count", *rows]))
    assert (found.names, found.values[:, 1].tolist()) == (names, [117, 217, 317])
