import io
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from apps.catalog import services
from apps.catalog.models import Gene, GeneSet
from apps.projects.services import ensure_default_owner

HGNC = (
    "hgnc_id\tsymbol\tname\talias_symbol\tentrez_id\tgene_group_id\n"
    'HGNC:6188\tJAG1\tjagged 1\t"AHD|CD339"\t182\t471\n'
    "HGNC:12796\tWT1\tWT1 transcription factor\tWAGR\t7490\t28\n"
)


def load(text):
    return services.load_genes(user=ensure_default_owner(), file=io.BytesIO(text.encode()))


def symbols(*names):
    return [gene.symbol for gene in services.find_genes(names)]


def test_a_new_installation_knows_the_cd_genes_and_the_genes_of_markers(db):
    assert Gene.objects.filter(is_cd=True).count() == 394
    assert symbols("CD339", "jag1", "JAG1|182") == ["JAG1"]
    assert symbols("CD45RA", "TdT", "HLA_DRA") == ["DNTT", "HLA-DRA", "PTPRC"]
    assert services.genes_of_markers(["CD16", "cyCD79a", "CD8+CD19", "IgG1", "c-Kit", "FLT3"]) == {
        "CD16": ["FCGR3A", "FCGR3B"],
        "cyCD79a": ["CD79A"],
        "CD8+CD19": ["CD19", "CD8A", "CD8B"],
        "IgG1": [],
        "c-Kit": ["KIT"],
        "FLT3": ["FLT3"],
    }


def test_loading_adds_aliases_and_ids_and_follows_a_renamed_gene(db):
    load(HGNC)
    assert symbols("182", "AHD", "WAGR") == ["JAG1", "WT1"]
    before = Gene.objects.get(symbol="JAG1")
    load("HGNC ID\tApproved symbol\nHGNC:6188\tJAG1NEW\n")
    after = Gene.objects.get(pk=before.pk)
    assert (after.symbol, after.cd_names, after.entrez_id, after.is_cd) == ("JAG1NEW", ["CD339"], "182", True)


def test_the_command_downloads_the_table_or_says_why_not(db, tmp_path):
    (tmp_path / "hgnc.txt").write_text(HGNC)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            call_command("load_genes", "--download", f"http://127.0.0.1:{server.server_port}/hgnc.txt")
            with pytest.raises(CommandError, match="HTTP 404"):
                call_command("load_genes", "--download", f"http://127.0.0.1:{server.server_port}/other.txt")
        finally:
            server.shutdown()
    assert symbols("7490") == ["WT1"]


def test_only_an_administrator_uploads_the_table(member, api_as, admin_as):
    def upload(text):
        return {"file": SimpleUploadedFile("hgnc.txt", text.encode())}

    assert api_as(member()).post("/api/v1/gene-tables/", upload(HGNC), format="multipart").status_code == 403
    assert admin_as(member()).post("/admin/catalog/gene/load/", upload(HGNC)).status_code == 403
    administrator = admin_as(ensure_default_owner())
    assert b"This is not HGNC" in administrator.post("/admin/catalog/gene/load/", upload("a,b\n1,2\n")).content
    assert b"Loaded 2 genes" in administrator.post("/admin/catalog/gene/load/", upload(HGNC), follow=True).content


def test_a_gene_set_takes_any_names_and_refuses_doubtful_ones(project, member, api_as, admin_as):
    manager = member("manager")
    body = {"project": project.pk, "name": "blasts", "genes": ["CD117", "cd34", "KIT"]}
    assert api_as(manager).post("/api/v1/gene-sets/", body).json()["genes"] == ["CD34", "KIT"]
    (error,) = api_as(manager).post("/api/v1/gene-sets/", body | {"name": "T", "genes": ["CD3"]}).json()["errors"]
    assert (error["field"], error["message"][:31]) == ("genes", '"CD3" could be CD3D or CD3E or ')
    admin_as(manager).post("/admin/catalog/geneset/add/", body | {"name": "APL", "genes": "CD339,\nCD9"})
    added = GeneSet.objects.get(name="APL")
    assert b"CD9, JAG1" in admin_as(manager).get(added.get_absolute_url()).content


def test_a_genes_page_shows_the_citations_of_ones_own_projects(project, member, api_as, admin_as):
    body = {"project": project.pk, "gene": "CD339", "reference": "Thrun et al., Bioengineering 2022"}
    assert api_as(member("manager")).post("/api/v1/citations/", body).json()["gene"] == "JAG1"
    url = Gene.objects.get(symbol="JAG1").get_absolute_url()
    assert b"Thrun" in admin_as(member("viewer")).get(url).content
    assert b"Thrun" not in admin_as(ensure_default_owner()).get(url).content
    (found,) = api_as(member()).get("/api/v1/genes/?search=cd339").json()["results"]
    assert (found["symbol"], found["markers"]) == ("JAG1", ["CD339"])


@pytest.mark.parametrize(("term", "symbols"), [("CD1", {"CD1A", "CD1D"}), ("cd11", {"ITGAL", "ITGAM", "ITGAX"})])
def test_a_search_finds_a_whole_family_though_its_name_is_an_alias_of_one(member, api_as, term, symbols):
    table = b"hgnc_id\tsymbol\talias_symbol\nHGNC:1634\tCD1A\tCD1\n"
    services.load_genes(user=ensure_default_owner(), file=io.BytesIO(table))
    assert symbols <= {
        gene["symbol"] for gene in api_as(member()).get(f"/api/v1/genes/?search={term}").json()["results"]
    }
