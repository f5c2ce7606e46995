from apps.jobs.reports.blocks import Link, Table


def test_a_tables_text_stays_text_and_its_links_stay_off_paper():
    table = Table("key", "Title", ["Sample", "Score"], [[Link("<b>", '/a"b/'), 0.5], ["a & b" * 5, None]])
    assert table.body == (
        '<tr><td class="short"><a href="/a&quot;b/">&lt;b&gt;</a></td><td class="number">0.5</td></tr>\n'
        f'<tr><td>{"a &amp; b" * 5}</td><td class="short"></td></tr>\n'
    )
    ((_, on_paper),) = table.on_paper
    assert "&lt;b&gt;" in on_paper and "href" not in on_paper
