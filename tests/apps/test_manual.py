import re
from pathlib import Path
from urllib.parse import urljoin

from cytoplatform import manual

DOCS = Path(__file__).parents[2] / "docs"


def test_every_link_of_the_manual_and_every_help_link_leads_somewhere(member, admin_as):
    client = admin_as(member())
    pages = {str(path.relative_to(DOCS)): None for path in DOCS.rglob("*.md")}
    pages = {name: client.get(f"/admin/manual/{name}").text.partition("<article")[2] for name in pages}
    links = {("Help", part) for part in [manual.CONTENTS, *manual.PARTS.values()]}
    for name, page in pages.items():
        found = re.findall(r'(?:href|src)="([^":]+)"', page.partition("</article>")[0])
        links |= {(name, urljoin(f"/{name}", link)[1:]) for link in found}

    def exists(link):
        name, _, heading = link.partition("#")
        return (DOCS / name).is_file() and (not heading or f'id="{heading}"' in pages[name])

    assert len(links) > 100
    assert sorted(each for each in links if not exists(each[1])) == []


def test_a_page_links_to_its_own_part(member, admin_as):
    client = admin_as(member())
    assert 'href="/admin/manual/security.md#the-audit-trail"' in client.get("/admin/audit/entry/").text
    assert client.get("/admin/manual/../pyproject.toml").status_code == 404
