import csv
import gzip
import io
import tarfile
from dataclasses import replace

import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

from cytocore import InputError
from cytocore.expression import storage
from cytocore.expression.barcodes import patient_barcode, sample_ids
from cytocore.expression.genes import Gene, built_in_genes, hgnc_genes
from cytocore.expression.identifiers import GeneIndex
from cytocore.expression.reading.matrices import Options, Source, read_matrix
from cytocore.expression.reading.people import identify
from cytocore.tables.sheets import Sheet, SheetRow
from cytocore.tables.writing import to_xlsx

JAG1 = Gene("JAG1", True, ["CD339"], "", ["JAGL1"], ["AHD", "TWIN"], "HGNC:6188", "182", "ENSG00000101384")
GENES = GeneIndex(
    [
        JAG1,
        Gene("CD34", True, ["CD34"], aliases=["TWIN"], entrez_id="947"),
        Gene("KIT", True, ["CD117"], entrez_id="3815"),
        Gene("SEPTIN2", entrez_id="4735"),
        *(gene for gene in built_in_genes() if gene.symbol not in ("JAG1", "CD34", "KIT")),
    ]
)
ROWS = [["gene", "A", "B"], ["JAG1", "1.5", "200"], ["CD34", "1000.25", "0"], ["KIT", "", "30"]]
with np.errstate(divide="ignore"):
    EXPECTED = np.log10([[1.5, 1000.25, np.nan], [200, 0, 30]])


def source(content, name="matrix.tsv"):
    return Source(name, lambda: io.BytesIO(content.encode() if isinstance(content, str) else content))


def read(content, genes=GENES, **options):
    values = io.BytesIO()
    reading = read_matrix(
        content if isinstance(content, list) else [source(content)], genes, values, Options(**options)
    )
    storage.write_index(values, reading.index)
    return reading, storage.read_log10(values, storage.read_index(values), reading.genes)


def text(rows, delimiter="\t"):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def turned(rows):
    return [list(column) for column in zip(*rows, strict=True)]


def workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"strings_to_numbers": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)
    return content.getvalue()


def one_sample(column, header, before=()):
    return text([*before, header, *([row[0], *["9"] * (len(header) - 2), row[column]] for row in ROWS[1:])])


SERIES = (
    '!Series_title\t"x"\n!Sample_geo_accession\t"A"\t"B"\n!Sample_characteristics_ch1\t"fab: M3"\t"fab: M5"\n'
    f'!Sample_contact_name\t"Someone"\t"Someone"\n!series_matrix_table_begin\n{text(ROWS)}!series_matrix_table_end\n'
)
DATASET = "^DATASET = GDS1\n" + "".join(
    f"^SUBSET = {s}\n!subset_description = {fab}\n!subset_sample_id = {s}\n!subset_type = fab\n"
    for s, fab in (("A", "M3"), ("B", "M5"))
)
DATASET += "!dataset_table_begin\nID_REF\tIDENTIFIER\tA\tB\n"
DATASET += text([f"{n}_at", *row] for n, row in enumerate(ROWS[1:])).replace("\t\t", "\tnull\t") + "!dataset_table_end"
FAMILY = "^PLATFORM = 1\n!platform_table_begin\nID\tGene Symbol\n7\tJAG1\n8\tCD34\n9\tKIT\n!platform_table_end\n"
FAMILY += "".join(
    f"^SAMPLE = {ROWS[0][c]}\n!Sample_characteristics_ch1 = fab: {fab}\n!sample_table_begin\nID_REF\tVALUE\tABS_CALL\n"
    + text([str(n), row[c], "P"] for n, row in enumerate(ROWS[1:], 7))
    + "!sample_table_end\n"
    for c, fab in ((1, "M3"), (2, "M5"))
)
GCT_13 = "#1.3\n3\t2\t1\t1\nid\tpr_gene_symbol\tA\tB\nfab\tna\tM3\tM5\n" + text([f"p{r[0]}x", *r] for r in ROWS[1:])
ANNOTATED = {
    "series matrix": SERIES,
    "SOFT data set": DATASET,
    "SOFT family": FAMILY,
    "GCT 1.3": GCT_13,
    "series matrix saved by a spreadsheet": SERIES.replace("\t", ";").replace(".", ","),
    "a row of labels": text([ROWS[0], ["fab", "M3", "M5"], *ROWS[1:]]),
    "a column of labels": text(turned([ROWS[0], ["fab", "M3", "M5"], *ROWS[1:]]), ","),
}
SPELLINGS = ANNOTATED | {
    "TSV": text(ROWS),
    "samples in rows": text(turned(ROWS), ","),
    "gzip": gzip.compress(text(ROWS).encode()),
    "UTF-16, CRLF": text(ROWS).replace("\n", "\r\n").encode("utf-16"),
    "decimal commas": text(ROWS, ";").replace(".", ","),
    "quoted thousands": text(ROWS, ",").replace("1000.25", '"1,000.25"'),
    "title and gaps": "Exported in 2024\n\n" + text(ROWS, ",").replace("\nKIT", "\n,,\nkit "),
    "R": '"A"\t"B"\n' + text([f'"{row[0]}"', row[1] or "NA", row[2]] for row in ROWS[1:]),
    "pandas index": text([[""] + ROWS[0]] + [[str(180 + n), *row] for n, row in enumerate(ROWS[1:])], ","),
    "xlsx": to_xlsx(ROWS[0], [[row[0], *(float(cell or "nan") for cell in row[1:])] for row in ROWS[1:]]),
    "GCT 1.2": "#1.2\n3\t2\n" + text([row[0], "a, b", *row[1:]] for row in ROWS),
    "cBioPortal": text(
        [n, e, *row[1:]]
        for n, e, row in zip(
            ["Hugo_Symbol", "", "CD34", "old"], ["Entrez_Gene_Id", "182", "", "3815"], ROWS, strict=True
        )
    ),
    "Firehose": text([ROWS[0], ["gene_id", "normalized_count", "normalized_count"], *ROWS[1:]]).replace(
        "JAG1", "?|182"
    ),
    "featureCounts": "# Program:featureCounts\n"
    + text([r[0], "Length" if r is ROWS[0] else "99", *r[1:]] for r in ROWS),
    "genes in the last column": text(row[1:] + row[:1] for row in ROWS),
    "samples in the last column": text(row[1:] + row[:1] for row in turned(ROWS)),
    "R with spaces": '"A" "B"\n' + text(([f'"{row[0]}"', row[1] or "NA", row[2]] for row in ROWS[1:]), " "),
    "R with Entrez ids as columns": text([["", "X182", "X947", "X3815"], *turned(ROWS)[1:]], ","),
    "xlsx beside its clinical sheet": workbook(clinical=[["sample", "fab"], ["A", "M3"]], expression=ROWS),
    "GCT of probes with symbols": "#1.2\n3\t2\nName\tDescription\tA\tB\n"
    + text([f"{n}_at", *row] for n, row in enumerate(ROWS[1:])),
    "with DESeq2's statistics": text(
        [*row, *(["baseMean", "log2FoldChange", "padj"] if row is ROWS[0] else ["9.5", "-1.5", "0.1"])] for row in ROWS
    ),
    "two measures": text(
        [["gene", "A_FPKM", "A_TPM", "B_FPKM", "B_TPM"], *([row[0], "9", row[1], "9", row[2]] for row in ROWS[1:])]
    ),
    "files of one sample, with other files": [
        source(one_sample(1, ["Geneid", "Length", "a.bam"], [["# featureCounts"]]), "A.txt"),
        source(one_sample(2, ["gene", "b.bam"], [["Run 7"], []]).replace("200", "200,0").replace("\t", ";"), "B.csv"),
        source(one_sample(1, ["transcript_id", "expected_count"]), "A.isoforms.results"),
        source("sample,age\nA,61\nB,42\n", "ages.csv"),
        source(b"\x89PNG" + bytes(range(256)), "plot.png"),
    ],
    "Salmon's folders": [
        source(content, f"run/{name}/salmon/{file}")
        for column, name in ((1, "A"), (2, "B"))
        for file, content in {
            "aux_info/ambig_info.tsv": "UniqueCount\tAmbigCount\n3\t0\n5\t1\n",
            "quant.genes.sf": one_sample(column, ["Name", "Length", "NumReads", "TPM"]),
            "quant.sf": "Name\tLength\tTPM\nENST00000000001\t900\t1.5\n",
        }.items()
    ],
    "kallisto's files": [
        source(one_sample(column, ["target_id", "est_counts", "tpm"]), name)
        for column, name in ((1, "A_abundance.tsv"), (2, "B_abundance.tsv"), (2, "bs_abundance_0.tsv"))
    ],
    "RSEM files with confidence intervals": [
        source(one_sample(column, ["gene_id", *(f"TPM_ci_{n}" for n in range(15)), "TPM"]), f"{name}.tsv")
        for column, name in ((1, "A"), (2, "B"))
    ],
    "featureCounts by Entrez id, beside its summary": [
        source(
            text(
                [entrez, chromosome, *row[1:]]
                for entrez, chromosome, row in zip(
                    ["Geneid", "182", "947", "3815"], ["Chr", "chr20;chr20", "chr1", "chr4"], ROWS, strict=True
                )
            )
        ),
        source("Status\tA\nAssigned\t1000\nUnassigned_NoFeatures\t20\n", "matrix.tsv.summary"),
    ],
    "RSEM files": [
        source(text([["gene_id", "normalized_count"], *([r[0], r[c]] for r in order)]), f"x/{name}.rsem.genes.results")
        for c, name, order in ((1, "A", ROWS[1:]), (2, "B", ROWS[:0:-1]))
    ],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_format_and_spelling_gives_the_same_matrix(spelling):
    reading, log10 = read(SPELLINGS[spelling], scale="linear")
    assert (reading.samples, list(reading.index.genes)) == (["A", "B"], ["JAG1", "CD34", "KIT"])
    assert_allclose(log10, EXPECTED, rtol=1e-6)
    assert reading.annotations == ({"A": {"fab": "M3"}, "B": {"fab": "M5"}} if spelling in ANNOTATED else {})


def test_a_matrix_of_many_blocks_keeps_each_row_with_its_name(monkeypatch):
    monkeypatch.setattr("cytocore.tables.lines._BLOCK", 100)
    monkeypatch.setattr("cytocore.tables.lines._FIRST_BLOCK", 100)
    genes = [gene.symbol for gene in built_in_genes()][:40]
    rows = [row for n, gene in enumerate(genes, 1) for row in ([gene, f"{n}.5", "1"], [f"none{n}", "9", "9"])]
    reading, log10 = read(text([ROWS[0], *rows[:30], ROWS[0], *rows[30:]]), scale="linear")
    assert reading.genes == genes
    assert_allclose(10 ** log10[0], np.arange(1, 41) + 0.5)


@pytest.mark.parametrize(
    "name", ["CD339", "jag1", "JAG1|182", "?|182", "hsa:182", "ENSG00000101384.12", "JAGL1", "AHD", "JAG1 /// MIR6870"]
)
def test_all_names_of_a_gene_are_one_gene(name):
    assert GENES.find([name]).symbols == ("JAG1",)


def test_doubtful_identifiers_are_reported_by_row_and_never_guessed():
    names = ["JAG1", "2-Sep", "4735", "43710", "TWIN", "CD3", "KIT /// CD34", "AHD", "NOSUCH"]
    reading, log10 = read(text([["gene", "A", "B"], *([name, f"{n}.5", "300.5"] for n, name in enumerate(names))]))
    kinds = ["date", "unmatched", "date", *["ambiguous"] * 4, "unmatched"]
    assert sorted((int(p.place[4:]), p.kind) for p in reading.problems) == list(enumerate(kinds, 3))
    assert_allclose(10**log10, [[0.5], [300.5]])


@pytest.mark.parametrize(("rule", "expected"), [("", [100, 4]), ("sum", [101, 20]), ("mean", [10, 8])])
def test_duplicates_collapse_by_the_recorded_rule(rule, expected):
    reading, log10 = read("gene,A,B\nJAG1,1,16\nCD339,100,4\n", scale="linear", duplicates=rule)
    assert reading.index.duplicates == (rule or "highest")
    assert_allclose(10 ** log10[:, 0], expected)


def test_probes_map_through_a_platform_and_numbered_probes_are_no_entrez_ids():
    series = SERIES.replace("JAG1", "947").replace("CD34", "182").replace("KIT", "9")
    assert list(read(series)[0].index.genes) == ["947", "182", "9"]
    platform = source("#ID = probe\nID\tGene Symbol\n947\tJAG1\n182\tCD34\n9\tKIT /// CD34\n")
    assert list(read(series, platform=platform)[0].index.genes) == ["JAG1", "CD34", "9"]


def genome(values):
    names = ["JAG1", *(f"G{n}x" for n in range(1, len(values)))]
    return text([["gene", "A", "B"], *([name, *map(str, row)] for name, row in zip(names, values, strict=True))])


COUNTS = np.random.default_rng(0).lognormal(3, 3, (5000, 2)).astype(int)


def test_counts_become_counts_per_million_over_all_genes():
    reading, log10 = read(genome(COUNTS) + "__no_feature\t999999\t5\nTotal\t7\t7\n")
    assert reading.index.conversion.scale == "counts"
    assert_allclose(10 ** log10[:, 0], COUNTS[0] / COUNTS.sum(axis=0) * 1e6)


@pytest.mark.parametrize(
    "content",
    [
        "N_unmapped\t99\t99\t99\nJAG1\t1\t5\t5\nKIT\t3\t5\t5\n",
        "Report\n\nunstranded,tpm,gene_id\n99,,N_unmapped\n1,5,JAG1\n3,5,KIT\n",
        ",gene,A\n0,JAG1,1\n1,KIT,3\n2,__no_feature,99\n",
    ],
)
def test_reads_of_no_gene_stay_out_of_the_library_size(content):
    assert_allclose(10 ** read(content, scale="counts")[1], [[250_000, 750_000]])


def test_columns_that_are_no_samples_and_samples_without_values_are_named():
    reading, _ = read("gene,S,PR,GC,count,D\nJAG1,1.5,2,0.4,3,\nKIT,700,1,0.5,4,\n", scale="linear")
    assert reading.samples == ["S", "PR", "count", "D"]
    assert [note.rpartition(": ")[2] for note in reading.notes] == ["GC.", "D."]


def test_counts_of_cd_genes_alone_need_library_sizes():
    reading, _ = read("gene,A,B\nJAG1,1,16\nCD34,100,4\n", scale="counts")
    with pytest.raises(InputError, match="library_size"):
        reading.with_library_sizes({})
    assert reading.with_library_sizes({"A": 1e6, "B": 2e6}).library_sizes == [1e6, 2e6]


def test_log2_with_a_pseudocount_is_recognised_and_undone():
    reading, log10 = read(genome(np.log2(COUNTS + 1)))
    assert reading.index.conversion.scale == "log2"
    assert_allclose(10 ** log10[:, 0], COUNTS[0], rtol=1e-5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (genome(np.log10(COUNTS[:50] + 2)), "State the scale"),
        (genome(COUNTS[:50]), "read counts or rounded intensities"),
        (text(ROWS).replace("200", "2OO"), 'Row 2: "2OO" in column "B" is not a number'),
        (text(ROWS)[:-5], "Row 4 has 1 cells"),
        (text(ROWS).replace("B", "a"), 'Two samples are named "A"'),
        ("gene\tA\tB\nJAG1\t1,234\t5\nKIT\t7\t5\n", "thousands separator"),
        (SERIES.removesuffix("!series_matrix_table_end\n"), "incomplete"),
        (GCT_13.replace("3\t2\t1", "4\t2\t1"), "announces 4 rows"),
        (gzip.compress(text(ROWS).encode())[:-9], "damaged or incomplete"),
        (b"", "empty"),
        (gzip.compress(tarfile.TarInfo("matrix.tsv").tobuf()), "tar archive"),
        ("gene,sample,value\nJAG1,A,1.5\nJAG1,B,200\n", "a row for each pair of a gene and a sample"),
        ("A,B\n1.5,200\n7.5,0\n", "No column names the genes"),
        ("gene\tA\tB\n" + "JAG1\t1.234\t17\n" * 10, "thousands separator"),
        ("gene_id\tTPM\nJAG1\t1.5\n\nKIT\t2OO\n", 'Row 4: "2OO" in column "TPM" is not a number'),
        ([SPELLINGS["RSEM files"][0], source("gene_id\tnormalized_count\nJAG1\t1\n", "C")], "C: Its 1 genes are not"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_damaged_files_give_a_matrix_or_a_clear_error():
    random = np.random.default_rng(0)
    samples = [content.encode() for content in SPELLINGS.values() if isinstance(content, str)]
    outcomes = set()
    for _ in range(250):
        content = bytearray(samples[random.integers(len(samples))])
        start = random.integers(len(content))
        content[start : start + random.integers(20)] = bytes(random.choice(list(b'\t\n,;"#!^-.e19 \0\xff'), 2).tolist())
        try:
            reading, log10 = read(bytes(content), scale="linear")
            outcomes.add(log10.shape == (len(reading.samples), len(reading.genes)))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize("rows", [ROWS, turned(ROWS)])
def test_a_sample_can_be_erased_from_a_stored_matrix(rows):
    stored, copy = io.BytesIO(), io.BytesIO()
    storage.write_index(stored, read_matrix([source(text(rows))], GENES, stored, Options("linear")).index)
    storage.copy_without(stored, copy, [0])
    log10 = storage.read_log10(copy, storage.read_index(copy), ["JAG1", "CD34", "KIT"])
    assert_array_equal(log10, [[np.nan] * 3, EXPECTED[1]])


def test_tcga_barcodes_name_one_patient_however_they_are_spelled():
    spellings = ["TCGA.AB.2856.03A", "tcga_ab_2856", "TCGA-AB-2856-03A-01T-0734-13"]
    assert set(map(patient_barcode, spellings)) == {"TCGA-AB-2856"}
    ids = sample_ids(["TCGA.AB.2856.03A", "TCGA.AB.2857.03A", "TCGA.AB.2857.03B", "S.1"])
    assert ids == ["TCGA-AB-2856-03", "TCGA-AB-2857-03A", "TCGA-AB-2857-03B", "S.1"]


@pytest.fixture(scope="module")
def hgnc(reference_data):
    cd_names = {gene.symbol: gene.cd_names for gene in built_in_genes()}
    with gzip.open(reference_data / "hgnc/hgnc_complete_set.txt.gz", "rt") as table:
        genes = hgnc_genes(csv.reader(table, delimiter="\t"))
    return GeneIndex(replace(gene, cd_names=cd_names[gene.symbol]) if gene.is_cd else gene for gene in genes)


@pytest.mark.parametrize(
    ("name", "scale", "outcome"),
    [
        ("GDS507.soft.gz", "", (17, 22645)),
        ("test_set_1*", "", (1, 96)),
        ("unc.edu*", "", (1, 20531)),
        ("data_expression_median.txt", "log2", (526, 6)),
        ("test_p100.gct", "log2", (96, 96)),
        ("GSE99709*", "", "holds no values"),
        ("GSE51280*", "log2", (24, 123)),
        ("all_aml_train.gct", "", (38, 5857)),
        ("GPL570.tsv", "", "No column holds numbers"),
    ],
)
def test_real_files_are_read_or_refused_for_a_true_reason(reference_data, hgnc, name, scale, outcome):
    (path,) = (reference_data / "expression-formats").glob(name)
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            read(path.read_bytes(), hgnc)
    else:
        reading = read_matrix([source(path.read_bytes())], hgnc, io.BytesIO(), Options(scale))
        assert (len(reading.samples), reading.rows) == outcome


@pytest.mark.parametrize(
    "content",
    [
        text(ROWS) + "Values are in arbitrary units\n",
        text(ROWS).replace("JAG1", "CD339/JAG1").replace("KIT", "KIT.3815"),
        text([[*ROWS[0], "SD", "Max"], *([*row, "7", "8"] for row in ROWS[1:])]),
        text(turned([[*ROWS[0], "Mean (AML)"], *([*row, "7"] for row in ROWS[1:])])),
        text(turned([["gene", "Description", "A", "B"], *([row[0], "a protein", *row[1:]] for row in ROWS[1:])])),
        text([*ROWS[:1], ["JAG1", "1.1", "2.1"], *ROWS[2:], ["JAG1.1", *ROWS[1][1:]]]),
        '"about" "A" "B"\n"JAG1" "one, two" 1.5 200\n"CD34" "a; b" 1000.25 0\n"KIT" "c, d" NA 30\n',
    ],
)
def test_what_people_add_to_a_matrix_changes_no_value(content):
    reading, values = read(content)
    assert reading.samples == ["A", "B"]
    assert_allclose(values, EXPECTED)


def test_groups_may_stand_above_the_ids():
    reading, _ = read(text([["", "AML", "AML", "ctrl", "ctrl"], ["gene", *"ABCD"], *(r + r[1:] for r in ROWS[1:])]))
    assert [reading.annotations[sample]["group"] for sample in "ABCD"] == ["AML", "AML", "ctrl", "ctrl"]


def test_clinical_columns_do_not_tell_the_scale():
    reading, _ = read("sample,JAG1,CD34,KIT,survival days\nA,4.5,9.1,12.3,900\nB,5.5,8.1,11.3,2000\n")
    assert reading.index.conversion.scale == "log2"


@pytest.mark.parametrize("turn", [list, turned])
@pytest.mark.parametrize("last", [["All reads", "100", "200"], ["KIT", "70", "60"]])
def test_totals_and_copied_rows_are_not_counted(last, turn):
    rows = [["gene", "A", "B"], ["JAG1", "10", "100"], ["CD34", "20", "40"], ["KIT", "70", "60"], last]
    _, values = read(text(turn(rows)), scale="counts")
    assert_allclose(10**values, [[1e5, 2e5, 7e5], [5e5, 2e5, 3e5]])


@pytest.mark.parametrize("added", [1, 0.5, 0.001])
def test_any_pseudocount_is_taken_off_again(added):
    linear = np.array([[0, 0, 0, 0.25], [0, 0, 2, 30], [1, 5, 700, 9000]])
    rows = [[row[0], *map(str, np.log2(values + added))] for row, values in zip(ROWS[1:], linear, strict=True)]
    _, values = read(text([["gene", *"ABCD"], *rows]), scale="log2")
    assert_allclose(10**values.T, linear, rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "scale", "cause"),
    [
        (lambda x: np.log2(x + 1), "log2", "logarithms of whole numbers"),
        (lambda x: np.log2(x + 1.5), "linear", "Check the scale"),
        (lambda x: x * [1.01, 5.01], "", "totals differ 5-fold"),
    ],
)
def test_a_doubtful_scale_is_named(change, scale, cause):
    values = change(np.random.default_rng(0).geometric(0.02, (5000, 2)) - 1.0)
    reading, _ = read(text([ROWS[0], *(["KIT", *map(str, row)] for row in values)]), scale=scale)
    assert [cause in note for note in reading.notes] == [True]


def test_an_ambiguous_name_that_costs_a_cd_gene_is_named():
    assert "no gene: TWIN." in read(text(ROWS).replace("JAG1", "TWIN"))[0].notes[0]
    assert not read(text([*ROWS, ["TWIN", "1", "2"]]))[0].notes


@pytest.mark.parametrize("ids", [["1-a", "2-a"], ["X1.a", "X2.a"]])
def test_samples_that_r_renamed_find_their_rows(ids):
    reading, _ = read(text([["gene", "X1.a", "X2.a"], *ROWS[1:]]))
    sheet = Sheet(rows=[SheetRow(sample=name, values={"id": name}) for name in ids])
    assert [row.values["id"] for row in identify(reading, sheet, None, {})] == ids


def test_an_unnamed_last_column_moves_no_name():
    with pytest.raises(InputError, match="Column 4 holds numbers but names no sample"):
        read(text([[*ROWS[0], ""], *([*row, "7"] for row in ROWS[1:])]))
    reading, values = read(text([["A", "B", ""], *ROWS[1:]]))
    assert "one name short" in reading.notes[0]
    assert_allclose(values, EXPECTED)


def stored(content, **options):
    """The reading, and each feature's linear values."""
    values = io.BytesIO()
    reading = read_matrix([source(content)], GENES, values, Options(**options))
    log10 = storage.read_log10(values, reading.index, list(reading.index.genes))
    return reading, dict(zip(reading.index.genes, np.round(10**log10.T, 2).tolist(), strict=True))


def test_rows_that_name_no_gene_are_features_under_their_own_names_but_clinical_facts_are_not():
    rows = [*ROWS[:2], ["1007_s_at", "2", "3"], ["2-Mar", "4", "5"], ["2-Mar", "6", "7"], ["survival days", "9", "8"]]
    for content, genes_in in (text(rows), "rows"), (text(turned(rows)), "columns"):
        reading, values = stored(content, scale="linear", genes_in=genes_in)
        assert reading.genes == ["JAG1"]
        assert list(values.values()) == [[1.5, 200], [2, 3], [4, 5], [6, 7]]
        assert "survival days" in str(reading.notes) + str(reading.annotations)


@pytest.mark.parametrize(("scale", "expected"), [("", 300.5), ("counts", 250_000)])
def test_transcripts_add_up_to_their_gene_and_a_length_is_no_entrez_id(scale, expected):
    rows = [("CD34", 2000, 10, 100.25), ("CD34", 2100, 40, 200.25), ("ZZ01.1", 947, 150, 5000.5)]
    lines = [
        [f"ENST0000000000{n}.1|ENSG0000099999{n}.1|-|-|{gene}-20{n}|{gene}|{length}|x|", *map(str, (length, 800, *row))]
        for n, (gene, length, *row) in enumerate(rows)
    ]
    reading, values = stored(text([["target_id", "length", "eff_length", "est_counts", "tpm"], *lines]), scale=scale)
    assert (reading.genes, values["CD34"]) == (["CD34"], [expected])
    assert f"and not length, eff_length, {'tpm' if scale else 'est_counts'}" in reading.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "gene_name,transcript_id,A\nCD34,ENST00000000001,1.5\nCD34,ENST00000000002,200\n",
        "transcript,A\nCD34-201,1.5\nCD34-202,200\n",
    ],
)
def test_transcripts_add_up_however_they_are_named(content):
    assert stored(content, scale="linear")[1] == {"CD34": [201.5]}


def test_a_samples_counts_are_not_taken_for_entrez_ids():
    with pytest.raises(InputError, match="No column names the genes"):
        read("P1,P2,P3\n947,5,340\n182,2500,0\n3815,88,19000\n", scale="counts")


def test_the_paths_of_alignments_find_their_rows():
    reading, _ = read(text([["Geneid", "../bam/case_sorted.bam", "star/control/Aligned.out.bam"], *ROWS[1:]]))
    sheet = Sheet(rows=[SheetRow(sample="control"), SheetRow(sample="case")])
    assert [row.sample for row in identify(reading, sheet, None, {})] == ["case", "control"]


def test_a_row_whose_symbol_and_id_disagree_replaces_no_other_gene():
    rows = [["Hugo_Symbol", "Entrez_Gene_Id", "A"], ["CD34", "947", "9.1"], ["KIT", "947", "12.1"]]
    reading, values = stored(text([*rows, ["JAG1", "-947", "3"]]), scale="linear")
    assert values == {"CD34": [9.1], "KIT": [12.1], "JAG1": [3]}
    assert "row 3 has the symbol KIT and the id of CD34; is read as KIT" in reading.notes[-1]
    with pytest.raises(InputError, match="sorted apart"):
        read(text([rows[0], ["CD34", "182", "1"], ["KIT", "947", "2"], ["JAG1", "3815", "3"]]), scale="linear")


def test_normal_tissue_takes_no_label_from_its_patient():
    reading, _ = read(text([["gene", "TCGA-AB-2800-03A", "TCGA-AB-2800-11A"], *ROWS[1:]]))
    sheet = Sheet(
        rows=[SheetRow(patient="TCGA-AB-2800", values={"diagnosis": "AML", "cancer type": "M3", "age": 61.0})]
    )
    assert [row.values for row in identify(reading, sheet, None, {})] == [
        {"diagnosis": "AML", "cancer type": "M3", "age": 61, "Sample type": "primary blood cancer, peripheral blood"},
        {"age": 61, "Sample type": "normal solid tissue"},
    ]


@pytest.mark.parametrize("patient", ["TARGET-20-PAAAAA", "TARGET-15-SJMPAL011914"])
def test_target_barcodes_name_their_patients(patient):
    names = [f"{patient}-Unsorted-09A-01R", f"{patient}-04A-01R".lower().replace("-", ".")]
    reading, _ = read(text([["gene", *names], *ROWS[1:]]))
    rows = identify(reading, Sheet(), None, {})
    assert [(row.patient, row.sample[-3:]) for row in rows] == [(patient, end) for end in ("-09", "-04")]


@pytest.mark.parametrize(
    "facts",
    [
        ['ch1\t"age: 5; fab: M3, t(8;21)"\t"age: 6, fab: M5"'],
        ['ch1\t"age:5, fab:M3, t(8;21)"\t"age:6;fab:M5"'],
        ['ch1\t"age=5;fab=M3, t(8;21)"\t"fab=M5"'],
        ['ch1\t"fab: pool"\t"fab: pool"', 'ch2\t"fab: M3, t(8;21)"\t"fab: M5"'],
        ['ch1\t"fab: M3, t(8;21)"\t"fab: pool"', 'ch2\t"fab: pool"\t"fab: M5"'],
        ['ch1\t"tissue: pool"\t"tissue: pool"', 'ch2\t"fab: M3, t(8;21)"\t"fab: M5"'],
    ],
)
def test_geo_facts_are_found_in_either_channel_and_several_in_a_cell(facts):
    lines = "\n!Sample_characteristics_".join(facts)
    reading, _ = read(SERIES.replace('ch1\t"fab: M3"\t"fab: M5"', lines))
    assert [reading.annotations[sample]["fab"] for sample in "AB"] == ["M3, t(8;21)", "M5"]


def test_what_all_samples_share_is_not_taken_from_the_reference_channel():
    facts = (
        'ch1\t"tissue: pool"\t"tissue: pool"\n!Sample_characteristics_ch2\t"tissue: marrow; fab: M3"\t"tissue: marrow"'
    )
    reading, _ = read(SERIES.replace('ch1\t"fab: M3"\t"fab: M5"', facts))
    assert reading.annotations["A"] == {"tissue": "marrow", "fab": "M3", "tissue (channel 1)": "pool"}


@pytest.mark.parametrize("linear", [COUNTS, np.minimum(COUNTS, 9000) / np.minimum(COUNTS, 9000).sum(axis=0) * 1e6])
@pytest.mark.parametrize(("scale", "base"), [("ln", np.e), ("log2", 2)])
def test_the_base_of_logarithms_is_told_by_whole_counts_or_a_total_of_a_million(linear, scale, base):
    reading, log10 = read(genome(np.log1p(linear) / np.log(base)))
    assert reading.index.conversion.scale == scale
    assert_allclose(10 ** log10[:, 0], linear[0], rtol=1e-5)


def test_logarithms_of_an_unknown_base_are_not_guessed():
    with pytest.raises(InputError, match="natural logarithm"):
        read(genome(np.log1p(COUNTS[:500] * 0.731)))


def test_titles_and_footnotes_are_said_to_be_left_out():
    reading, _ = read(f"Exported in 2024\n{text(ROWS)}Values are in arbitrary units\n")
    assert ["row 2" in reading.notes[0], reading.notes[1].endswith("left out: 6.")] == [True, True]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_into_a_file_reads_in_either_encoding(encoding):
    samples = [*(f"S{number}" for number in range(5000)), "Müller"]
    rows = [["sample", "JAG1", "CD34", "KIT"], *([name, "1.5", "1000.25", "30"] for name in samples)]
    reading, _ = read(text(rows).encode(encoding), scale="linear")
    assert reading.samples == samples


def test_an_accent_beyond_what_tells_the_encoding_reads_as_utf_8_or_is_refused():
    samples = [*(f"{'S' * 100}{number}" for number in range(40_000)), "Müller"]
    rows = [["sample", "JAG1", "CD34", "KIT"], *([name, "1.5", "1000.25", "30"] for name in samples)]
    assert read(text(rows).encode(), scale="linear")[0].samples == samples
    with pytest.raises(InputError, match=r"ller.* Save the file as UTF-8"):
        read(text(rows).encode("cp1252"), scale="linear")
