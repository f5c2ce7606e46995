import pytest

from cytocore.errors import InputError
from cytocore.tables.matching import match_files, match_ids
from cytocore.tables.reading import read_table
from cytocore.tables.sheets import read_sheets


def sheet(*texts, **roles):
    return read_sheets([read_table(text.encode(), f"s{number}.csv") for number, text in enumerate(texts, 1)], roles)


def roles_of(found):
    return [column.role for column in found.columns]


def values(found, name):
    return [row.values.get(name) for row in found.rows]


def samples_of(matches):
    return {name: row.sample_id for name, row in matches.rows.items()}


@pytest.mark.parametrize(
    "header",
    ["file,patient,sample,tube", "FCSFileName,Subject_Number,SampleID,Tube No.", "FCS file,Individual,Specimen,TUBE"],
)
def test_id_columns_are_known_by_their_usual_names(header):
    row = sheet(f"{header}\na.fcs,007,1e5,01").rows[0]
    assert (row.file, row.patient, row.sample, row.tube) == ("a.fcs", "007", "1e5", "01")


def test_a_column_set_by_hand_outranks_a_usual_name():
    assert roles_of(sheet("Patient,Kennung\n1,A\n2,B", kennung="patient")) == ["annotation", "patient"]
    with pytest.raises(InputError, match=r'no column "nope"\. The columns are: "Patient"'):
        sheet("Patient,x\n1,A", nope="patient")


def test_a_column_of_classes_is_no_id_whatever_its_name():
    found = sheet("Subject,Specimen\n1,blood\n2,blood\n3,marrow\n4,marrow")
    assert roles_of(found) == ["patient", "annotation"]


def test_names_and_birth_dates_are_skipped_unless_asked_for():
    text = "Patient name,ID,Surname,DOB,Date of birth,Site name\nAnn Lee,P1,Lee,1970-01-01,1970-01-01,Ulm"
    assert sheet(text).rows[0].values == {"Site name": "Ulm"}
    assert sheet(text).rows[0].sample_id == "P1"
    assert "DOB" in sheet(text, DOB="annotation").kinds
    with pytest.raises(InputError, match="no column names the file, the patient or the sample"):
        sheet("Name,label\nAnn Lee,AML\nBo Ek,normal")


def test_spellings_of_a_class_are_one_and_signs_are_labels():
    found = sheet("id,label,HIV\n1,aml ,+\n2,AML,-\n3,Aml,NA\n4,AML,\n5,n/a,+")
    assert values(found, "label") == ["AML", "AML", "AML", "AML", None]
    assert values(found, "HIV") == ["+", "-", None, None, "+"]


@pytest.mark.parametrize(
    ("name", "cells", "kind", "expected"),
    [
        ("age", ["61", "7,5"], "number", [61, 7.5]),
        ("relapsed", ["0", "1.0"], "category", ["0", "1"]),
        ("batch", ["3", "7"], "category", ["3", "7"]),
        ("code", ["01", "02"], "category", ["01", "02"]),
        ("drawn", ["31/01/2024", "02/03/2024"], "date", ["2024-01-31", "2024-03-02"]),
        ("drawn", ["1/31/2024", "2/3/2024"], "date", ["2024-01-31", "2024-02-03"]),
        ("drawn", ["3 Mar 2024", "15.02.24"], "date", ["2024-03-03", "2024-02-15"]),
        ("drawn", ["31JAN2024", "2024-02-01 00:00:00"], "date", ["2024-01-31", "2024-02-01"]),
        ("drawn", ["March 3, 2024", "2/13/24"], "date", ["2024-03-03", "2024-02-13"]),
        ("version", ["1.2.10", "3-12-45"], "category", ["1.2.10", "3-12-45"]),
        ("relapsed", ["yes", "Y"], "category", ["yes", "yes"]),
        ("relapsed", ["1", "-"], "category", ["1", "-"]),
        ("label", ["AML", "not available"], "category", ["AML", None]),
        ("drawn", ["45306", "45307"], "date", ["2024-01-15", "2024-01-16"]),
        ("drawn", ["01/02/2024", "02/03/2024"], "text", ["01/02/2024", "02/03/2024"]),
    ],
)
def test_annotations_are_typed(name, cells, kind, expected):
    found = sheet(f"id;{name}\nA;{cells[0]}\nB;{cells[1]}")
    assert (found.kinds[name], values(found, name)) == (kind, expected)
    assert bool(found.notes) == (kind == "text")


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (
            ["file,sample,label\na,17,normal\nb,17,AML"],
            'row 3: the label of sample 17 is "AML" here and "normal" in row 2',
        ),
        (["sample,patient\nS1,A\nS1,B"], 'row 3: the patient of sample S1 is "B" here and "A" in row 2'),
        (["file,patient\na,A\na,B"], 'row 3: the patient of file a is "B" here and "A" in row 2'),
        (["patient,label\nA,AML", "patient,Label\nA,normal"], 's2.csv, row 2: .* "AML" in s1.csv, row 2'),
    ],
)
def test_a_conflict_names_both_rows(texts, message):
    with pytest.raises(InputError, match=message):
        sheet(*texts)


def test_a_label_written_once_holds_for_all_files_of_its_sample():
    found = sheet("file,patient,label,events\na,P1,AML,10\nb,p1,,20")
    assert [(row.patient, row.values) for row in found.rows] == [("P1", {"label": "AML"})] * 2


def test_draws_of_a_patient_are_not_pooled():
    by_visit = sheet("file,patient,visit,label\na,P1,1,AML\nb,P1,2,remission")
    assert [row.sample for row in by_visit.rows] == ["P1-1", "P1-2"]
    by_number = sheet("patient,sample\nA,1\nA,2\nB,1\nB,2\nC,1")
    assert [row.sample for row in by_number.rows] == ["A-1", "A-2", "B-1", "B-2", "C-1"]


def test_sheets_join_in_any_order_and_despite_lost_zeros():
    files, labels, more = (
        "file,patient\na,001\nb,002",
        "subject,label\n1,AML\n2,normal",
        "file,patient,LABEL\nc,003,aml",
    )
    for texts in ([files, labels, more], [labels, files, more]):
        found = sheet(*texts)
        (name,) = found.kinds
        assert [(row.file, row.patient, row.values[name].lower()) for row in found.rows] == [
            ("a", "001", "aml"),
            ("b", "002", "normal"),
            ("c", "003", "aml"),
        ]


def test_files_match_without_extension_zeros_or_case():
    found = sheet("file,sample\n4,A\nTube 1.fcs,B\nC:\\data\\x.LMD,C\ngone,D\ny,E")
    matches = match_files(found, ["run/0004.FCS", "tube_1.fcs.gz", "x.lmd", "y.xyz", "other.fcs"])
    assert samples_of(matches) == {"run/0004.FCS": "A", "tube_1.fcs.gz": "B", "x.lmd": "C", "y.xyz": "E"}
    assert (matches.unlisted, [row.file for row in matches.absent]) == (["other.fcs"], ["gone"])


def test_folders_tell_files_of_one_name_apart():
    paths = ["top/a/1.fcs", "top/b/1.fcs"]
    assert samples_of(match_files(sheet("file,sample\nb/1,B\na/1,A"), paths)) == {paths[0]: "A", paths[1]: "B"}
    with pytest.raises(InputError, match="could mean"):
        match_files(sheet("file,sample\n1,A"), paths)


def test_without_a_file_column_names_start_with_the_id():
    matches = match_files(sheet("patient,x\nP1,a\nP12,b\nP2,c"), ["P1_t1.fcs", "p12-t1.fcs", "P123.fcs", "P2/1.fcs"])
    assert samples_of(matches) == {"P1_t1.fcs": "P1", "p12-t1.fcs": "P12", "P2/1.fcs": "P2"}


def test_running_numbers_are_not_taken_for_patients():
    with pytest.raises(InputError, match="may be a running number"):
        match_files(sheet("patient,label\n1,AML\n2,normal\n4,AML"), ["0001.FCS", "0004.FCS"])


def test_a_sheet_that_matches_nothing_is_refused():
    with pytest.raises(InputError, match='row 2 names "a", and the first of the data is "b'):
        match_files(sheet("file,label\na,AML"), ["b.fcs"])


def test_a_sheet_of_patients_matches_their_samples_barcodes():
    matches = match_ids(sheet("PATIENT_ID,FAB\nTCGA-AB-2803,M3"), ["TCGA.AB.2803.03A", "TCGA-AB-28031"])
    assert samples_of(matches) == {"TCGA.AB.2803.03A": "TCGA-AB-2803"}


@pytest.mark.parametrize(
    "names",
    [["AML.csv"], ["AML-flowrepository.csv"], ["DREAM6_AML_TrainingSet.csv", "DREAM6_AML_FilesTubesAndSubjects.CSV"]],
)
def test_the_aml_studys_sheets_agree_on_its_files(reference_data, names):
    found = read_sheets([read_table(reference_data / "aml-359/sheets" / name) for name in names])
    matches = match_files(found, [path.name for path in (reference_data / "aml-raw/fcs").iterdir()])
    row = matches.rows["0036.FCS"]
    assert (len(matches.rows), len(matches.absent)) == (29, 2843)
    assert (row.patient_id, row.tube, [value.lower() for value in row.values.values()]) == ("5", "4", ["aml"])


def owners(found):
    return [(row.file, row.sample_id, row.tube, row.values.get("label")) for row in found.rows]


@pytest.mark.parametrize(
    "text",
    [
        "patient,file,tube,label\nA,a.fcs,T1,AML\n,b.fcs,T2,\nB,c.fcs,T1,normal\n,d.fcs,T2,",
        "patient,T1,T2,label\nA,a.fcs,b.fcs,AML\nB,c.fcs,d.fcs,normal\nC,-,,normal",
        "ID paciente,Acquired as,tube,label\nA,a.fcs,T1,AML\nA,b.fcs,T2,AML\n"
        "ID paciente,Acquired as,tube,label\nB,c.fcs,T1,normal\nB,d.fcs,T2,normal",
    ],
    ids=["ids written once", "a column for each tube", "pasted together"],
)
def test_a_sheet_laid_out_for_the_eye_reads_like_a_plain_one(text):
    assert owners(sheet(text)) == [
        ("a.fcs", "A", "T1", "AML"),
        ("b.fcs", "A", "T2", "AML"),
        ("c.fcs", "B", "T1", "normal"),
        ("d.fcs", "B", "T2", "normal"),
    ]


def test_controls_below_the_last_patient_are_not_given_to_them():
    with pytest.raises(InputError, match="row 6 names no patient"):
        sheet("patient,file\nA,a\n,b\nB,c\n,d\n,beads")
    found = sheet("patient,file\nA,a\nB,b\nC,c\n,beads")
    assert found.rows[-1].patient == "" and found.notes[0].endswith("no patient or sample: 5.")


@pytest.mark.parametrize(
    "text",
    ["sample,file\nA,1.fcs\nA,2.fcs\nB,1.fcs\nB,2.fcs", "sample,file,folder\nA,1,a\nA,2,a\nB,1,b\nB,2,b"],
)
def test_files_that_every_sample_has_are_found_in_its_folder_and_in_no_other(text):
    matches = match_files(sheet(text), ["x/A/1.fcs", "x/A/2.fcs", "x/B/1.fcs", "x/C/2.fcs"])
    assert samples_of(matches) == {"x/A/1.fcs": "A", "x/A/2.fcs": "A", "x/B/1.fcs": "B"}
    assert matches.unlisted == ["x/C/2.fcs"]


def test_peoples_names_become_neither_ids_nor_annotations_unasked():
    with pytest.raises(InputError, match="seems to hold people's names"):
        sheet("Patient;label\nLee, Ann;AML\nBo Ek;normal")
    assert sheet("Patient;label\nLee, Ann;AML\nBo Ek;normal", Patient="patient").rows[1].patient == "Bo Ek"
    assert sheet("Patient;Patient ID;Old\nLee, Ann;1;x.fcs\nBo Ek;2;y.fcs").kinds == {}


def test_a_label_sheet_may_call_the_patients_just_ids_and_says_which_have_no_file():
    found = sheet("file,patient,sample\na,P1,S1\nb,P2,S2", "ID,label\nP1,AML\nP2,normal\nP9,AML")
    assert values(found, "label")[:2] == ["AML", "normal"]
    assert found.notes == ["s2.csv: no file is listed for P9."]


@pytest.mark.parametrize("name", ["{}_Lee 2021/Tube_001.fcs", "2021-03-04 AML_{}_001.fcs", "export_{}_Live.fcs"])
def test_an_unmistakable_id_is_found_anywhere_in_a_path(name):
    paths = [name.format(id_) for id_ in ("P01", "P12", "P120")]
    assert samples_of(match_files(sheet("patient,x\nP1,a\nP12,b"), paths)) == {paths[0]: "P1", paths[1]: "P12"}


def test_a_gate_or_a_date_in_every_name_is_no_id():
    for ids in ("P1\nP2", "3\n4"):
        with pytest.raises(InputError, match="No row of the sheet matches"):
            match_files(sheet(f"patient\n{ids}"), ["export_a_3_P1.fcs", "export_b_4_P1.fcs"])


def test_numbered_folders_are_patients_only_if_the_names_are_not():
    found = sheet("patient,x\n1,a\n2,b\n3,c")
    assert list(samples_of(match_files(found, ["1/2.fcs", "1/3.fcs", "2/1.fcs"])).values()) == ["2", "3", "1"]
    tubes = [f"{patient}/{tube}.fcs" for patient in (1, 2) for tube in (1, 2, 3)]
    assert list(samples_of(match_files(found, tubes)).values()) == list("111222")


def test_blood_and_marrow_of_one_visit_are_two_samples():
    found = sheet("file,patient,day,tissue\na,P1,0,BM\nb,P1,0,PB\nc,P1,28,BM")
    assert [row.sample for row in found.rows] == ["P1-0-BM", "P1-0-PB", "P1-28-BM"]


@pytest.mark.parametrize("text", ["P01,AML\nP02,normal\nP03,AML", "a.fcs,AML\nb.fcs,normal"])
def test_a_sheet_without_a_header_does_not_lose_its_first_row(text):
    with pytest.raises(InputError, match="no header"):
        sheet(text)


def test_ids_lose_the_decimal_that_a_program_added_and_similar_ones_are_pointed_out():
    assert [row.patient for row in sheet("patient;x\n5.0;a\n6;a\nK7;a").rows] == ["5", "6", "K7"]
    assert [row.patient for row in sheet("patient;x\n5.0;a\n5.1;a").rows] == ["5.0", "5.1"]
    assert '"007" and "7"' in sheet("file,patient\na,007\nb,7").notes[0]


def test_a_running_number_gives_way_to_a_real_id():
    assert sheet("No.,Lab ID,Dx\n1,K17,AML\n2,K4,normal").rows[0].sample == "K17"


@pytest.mark.parametrize(
    "files",
    [
        {
            "2020-03-09 K7_live.fcs": "K7",
            "2020-03-09 K-12 run (2).fcs": "K12",
            "K30A_live.fcs": "K30",
            "K31.fcs": "K31",
        },
        {"Spleen_A1_1.1.fcs": "1.1", "Spleen_A1_1.2.fcs": "1.2", "2.1_B1.fcs": "2.1"},
        {"P2_gate_P1.fcs": "P2", "beads_P1.fcs": None, "P1.fcs": "P1", "old P3_gate_P1.fcs": "P3"},
    ],
)
def test_ids_are_found_within_the_names_that_start_with_none_and_said_to_be_loose(files):
    expected = {name: code for name, code in files.items() if code}
    listed = read_sheets([read_table("\n".join(["patient,label", *(f"{c},x" for c in expected.values())]).encode())])
    assert {name: row.patient for name, row in match_files(listed, list(files)).rows.items()} == expected
    assert "matched loosely" in listed.notes[-1]


def test_a_date_that_starts_a_name_is_no_id():
    matches = match_files(sheet("patient,label\n3,a\n2020,b\n7,a"), ["03-09-2020 x.fcs", "2020-03-09 y.fcs", "7_z.fcs"])
    assert samples_of(matches) == {"7_z.fcs": "7"}
