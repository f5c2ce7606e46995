import numpy as np
from django.core.files.storage import default_storage
from numpy.testing import assert_allclose

from apps.analyses.snapshots import freeze
from apps.catalog.services import load_genes
from apps.cohorts.models import Annotation, Cohort, Patient, Sample
from apps.expression.models import Matrix
from apps.files.models import StoredFile
from apps.projects.services import ensure_default_owner

MATRIX = "gene,TCGA.AB.2803.03A,TCGA.AB.2804.03B\nCD339,1.5,200.5\nCD34,30.5,0\n2-Sep,1.5,2.5\n"


def values_of(cohort, genes):
    source = freeze(Cohort.objects.get(name=cohort)).dataset(None, ["expression"])
    return dict(zip((m.sample for m in source.members), 10 ** source.read(source.members, genes).log10, strict=True))


def test_a_matrix_is_previewed_imported_once_and_replaced_only_on_request(lab, api_as):
    matrix, sheet = lab.write("m.csv", MATRIX), lab.write("s.csv", "patient,FAB\ntcga_ab_2804,M3\nTCGA-AB-2803,M5\n")
    preview = lab.load("c", matrix, sheet, commit=False)
    assert "2-Sep (row 4)" in " ".join(preview.result["warnings"])
    assert not Matrix.objects.exists()

    lab.load("c", matrix, sheet)
    assert set(Annotation.objects.filter(name="FAB").values_list("sample__code", "sample__patient__code", "value")) == {
        ("TCGA-AB-2803-03", "TCGA-AB-2803", "M5"),
        ("TCGA-AB-2804-03", "TCGA-AB-2804", "M3"),
    }
    assert "imported before" in " ".join(lab.load("c", matrix, sheet).result["warnings"])
    matrix.write_text(MATRIX.replace("200.5", "300.5"))
    assert 'have a matrix "m" already' in lab.load("c", matrix).error
    assert_allclose(values_of("c", ["JAG1", "CD34"])["TCGA-AB-2804-03"], [200.5, 0])
    lab.load("c", matrix, conflicts="replace")
    assert_allclose(values_of("c", ["JAG1"])["TCGA-AB-2804-03"], 300.5)

    replaced = Matrix.objects.select_related("file").get(current=False)
    assert api_as(lab.user).delete(f"/api/v1/matrices/{replaced.pk}/").status_code == 204
    assert not StoredFile.objects.filter(pk=replaced.file_id).exists()
    assert not default_storage.exists(replaced.file.key)


def test_gdc_files_take_their_samples_from_the_sheet_and_probes_their_genes_from_a_platform(lab):
    header = "# gene-model: x\ngene_id\tgene_name\tunstranded\ttpm_unstranded\nN_unmapped\t\t999\t\n"
    for name, count in ("a", 1), ("b", 3):
        rows = f"ENSG00000101384.1\tJAG1\t{count}\t9.9\nENSG00000075624.1\tACTB\t7\t9.9\n"
        lab.write(f"gdc/{name}.rna_seq.tsv", header + rows)
    lab.write("gdc/MANIFEST.txt", "id\tfilename\tmd5\tsize\nu1\ta\tx\t90\nu2\tb\ty\t91\n")
    rows = "u1\ta.rna_seq.tsv\tTCGA-AB-2803-03A\nu2\tb.rna_seq.tsv\tTCGA-AB-2803-11A\n"
    sheets = [
        lab.write("s.tsv", f"File ID\tFile Name\tSample ID\n{rows}"),
        lab.write("samples.csv", "sample,FAB\nTCGA.AB.2803.03,M3\n"),
        lab.write("patients.csv", "PATIENT_ID,sex\ntcga-ab-2803,female\n"),
    ]
    assert "MANIFEST.txt" in " ".join(lab.load("gdc", lab.folder / "gdc", *sheets).result["warnings"])
    assert Annotation.objects.get(name="FAB").sample.code == "TCGA-AB-2803-03"
    assert set(Annotation.objects.filter(name="sex").values_list("value", flat=True)) == {"female"}
    assert_allclose(np.ravel(list(values_of("gdc", ["JAG1"]).values())), [1e6 / 8, 3e6 / 10])
    assert (Sample.objects.count(), Patient.objects.get().code) == (2, "TCGA-AB-2803")

    probes = lab.write("p.csv", "probe,A,B\nfab,M3,M5\n1_at,4,9\n2_at,5,6\n")
    assert "0 genes (0 with CD names) and 2 other" in lab.load("array", probes, scale="log2", commit=False).headline
    platform = lab.write("GPL.tsv", "ID\tGene Symbol\n1_at\tKIT\n2_at\tCD34\n")
    assert "State the scale" in lab.load("array", probes, platform).error
    assert lab.load("array", probes, platform, scale="log2").error == ""
    assert_allclose(values_of("array", ["KIT", "CD34"])["B"], [512, 64])
    assert Annotation.objects.get(sample__code="A").value == "M3"


def test_the_real_imports_import_as_they_are_and_run(lab, reference_data):
    counts, tcga = reference_data / "aml-100/counts.tsv.gz", reference_data / "tcga-laml"
    with (reference_data / "hgnc/hgnc_group_471_cd_molecules.tsv").open("rb") as table:
        load_genes(user=ensure_default_owner(), file=table)
    cohorts = [
        (100, counts),
        (170, tcga / "rsem_500_genes.tsv", tcga / "clinical.tsv"),
        (173, tcga / "rsem_714_genes.tsv", tcga / "data_clinical_patient.txt"),
        (20, tcga / "counts_20_samples.tsv.gz", tcga / "data_clinical_patient.txt"),
        (30, reference_data / "gse33223/expression.tsv", reference_data / "gse33223/groups.tsv"),
    ]
    results = {}
    for size, *files in cohorts:
        assert lab.load(str(size), *files).error == ""
        results[size] = lab.run("bayes_abc", str(size)).result
        assert len(results[size]["samples"]) == size
    assert_allclose([results[100]["mixture"][key] for key in ("border", "log_likelihood")], [1.3847, -56023.37], 1e-4)
    for size in 170, 173, 20:
        (fab,) = (table for table in results[size]["cross_tables"] if table["annotation"] == "FAB")
        assert np.sum(fab["counts"]) == size
