import re

from fairjax.outputs.folder import OutputFolder
from fairjax.report.first_page import Finding, Topic
from fairjax.report.page import Chapter, Section, write_page
from fairjax.report.tables import DisplayTable


def table(columns, rows):
    return DisplayTable("", ["Group", *['a "b"'] * columns], [["name", *["0.12\n[0.1000, 0.2000]"] * columns]] * rows)


def test_the_contents_lead_to_every_part_and_tables_are_marked_by_their_size(tmp_path):
    sections = [Section("<One>", [table(1, 2), table(3, 2)]), Section("Two", [table(9, 40)], folded=True)]
    findings = [
        Finding(Topic.VERDICT, "Fails", tone="fail"),
        Finding(Topic.SHOWN, "Found."),
        Finding(Topic.DETAIL, "More."),
    ]
    write_page(OutputFolder(tmp_path), "", [("set", Chapter(findings, sections))], [], {"Model": "m"})
    page = (tmp_path / "report.html").read_text()
    assert re.findall(r'href="#(.*?)"', page) == re.findall(r'<section id="(.*?)"', page)
    assert re.findall(r'href="#.*?">(.*?)<', page) == [
        *("Summary", "Further findings", "What was tested"),
        *("set: &lt;One&gt;", "set: Two"),
    ]
    assert re.findall(r'class="table (.*?)"', page) == ["short", "wide short", "wide widest"]
    assert page.count('data-heading="a &#34;b&#34;"') == 2 + 6 + 360
    assert page.count("<details>") == 1 and 'class="verdict fail"' in page
