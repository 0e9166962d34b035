"""The report as people meet it: on its page, saved and opened in Firefox, and on paper."""

import shutil
import subprocess

import pytest

from monitor.web.pages.report_file import report_html
from tests.support.firefox import firefox as firefox
from tests.support.review import WEEK, queue, send, week_of_requests

LONG = "How do I move " + "a very old and rather large " * 20 + "archive to Lisbon?"
OVERFLOWS = "document.documentElement.scrollWidth > document.documentElement.clientWidth"


@pytest.fixture
def saved(ws, tmp_path):
    """Two usual weeks, and then one in which a tenant's documents are gone."""
    usual, surge = ["none,"] * 4 + ["d1,"] * 46, ["none,"] * 6 + [",yes"] * 24 + ["d1,"] * 20
    for age, marks in [(2, usual), (1, usual), (0, surge)]:
        records = week_of_requests(WEEK.shift(-age), 50, feedback="up", reranked_doc_ids=["d1"])
        records[0]["query"] = LONG
        rows = []
        for n, (record, mark) in enumerate(zip(records, marks, strict=True)):
            record["tags"] = {"tenant": "acme" if "yes" in mark else f"shop-{n}"}
            rows.append(f"{record['request_id']},{mark},{'<b>Outdated</b>' * (n in (1, 49))}\n")
        queue(ws, records, WEEK.shift(-age))
        send(ws, "request_id,relevant_doc_ids,unanswerable,notes\n" + "".join(rows))
    path = tmp_path / "report.html"
    path.write_text(report_html(ws, "default", WEEK))
    return path


def test_the_saved_report_opens_in_firefox_with_its_styles_and_chart(saved, firefox):
    firefox.send("Navigate", url=saved.as_uri())
    words = firefox.evaluate("document.body.innerText")
    for expected in ("surge of unanswerable", "24 of 50", "tenant=shop-1", "<b>Outdated</b>"):
        assert expected in words
    style = "getComputedStyle(document.querySelector('.banner h2')).color"
    assert firefox.evaluate(style) == "rgb(187, 36, 51)"
    line = "document.querySelector('.plot .line.series-0').getBoundingClientRect().width"
    assert firefox.evaluate(line) > 100
    assert firefox.evaluate("performance.getEntriesByType('resource').length") == 0
    assert not firefox.evaluate(OVERFLOWS)


def test_the_report_is_whole_on_paper_and_fits_a_phone(saved, page, serve, tmp_path):
    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(f"{serve().url}/reports/{WEEK}")
    assert "a surge of unanswerable questions" in page.locator(".banner h2").inner_text()
    assert not page.evaluate(OVERFLOWS)

    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on PATH")
    page.goto(saved.as_uri())
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    read = ["pdftotext", "-layout", tmp_path / "report.pdf", "-"]
    sheets = subprocess.check_output(read, text=True).split("\f")[:-1]
    assert all(len(sheet.split()) > 15 for sheet in sheets)
    for expected in ("Lisbon?", "Notes on other requests", "26 values sampled"):
        assert expected in " ".join(" ".join(sheets).split())
    assert "Show all" not in "".join(sheets)
