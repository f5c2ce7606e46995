import csv
import gzip

import pytest

from cytocore import InputError
from cytocore.expression.genes import built_in_genes, built_in_markers, hgnc_genes


def test_the_built_in_genes_agree_with_hgnc(reference_data):
    with gzip.open(reference_data / "hgnc/hgnc_complete_set.txt.gz", "rt") as table:
        hgnc = {gene.symbol: gene for gene in hgnc_genes(csv.reader(table, delimiter="\t"))}
    assert {gene.symbol for gene in built_in_genes() if gene.is_cd} == {s for s, gene in hgnc.items() if gene.is_cd}
    for gene in built_in_genes():
        theirs = hgnc[gene.symbol]
        known = {name.upper().replace("CDW", "CD") for name in (gene.symbol, *theirs.aliases, *theirs.previous_symbols)}
        assert {name.upper() for name in gene.cd_names} <= known


def test_an_antibody_may_bind_the_products_of_several_genes():
    markers = built_in_markers()
    assert markers["CD3"] == ["CD3D", "CD3E", "CD3G"]
    assert markers["CD16"] == ["FCGR3A", "FCGR3B"]
    assert {"HLA-DRA", "HLA-DRB1"} <= set(markers["HLA-DR"])
    assert markers["CD339"] == ["JAG1"]


def test_hgncs_custom_download_is_read_without_its_withdrawn_symbols():
    (gene,) = hgnc_genes(
        [
            ["HGNC ID", "Approved symbol", "Status", "Alias symbols", "NCBI Gene ID"],
            ["HGNC:6188", "JAG1", "Approved", "AHD, CD339", "182"],
            ["HGNC:1", "A12M1", "Entry Withdrawn"],
        ]
    )
    assert (gene.symbol, gene.aliases, gene.entrez_id) == ("JAG1", ("AHD", "CD339"), "182")


def test_another_table_is_refused():
    with pytest.raises(InputError, match="not HGNC's table"):
        hgnc_genes([["gene", "S1"], ["JAG1", "3"]])
