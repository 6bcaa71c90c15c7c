import csv
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from fairjax.audit import audit_embeddings
from fairjax.doubts import Doubt
from fairjax.jobs import writing
from fairjax.jobs.writing import write_output
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Estimate, combine
from fairjax.report.page import count_facts
from tests.plain_results import results_of

pytestmark = pytest.mark.slow

NAMES = ["<script>document.title='x'</script>", "=1+1", r"$\frac{$", "_东亚"]
HISTORY = [
    {"step": 1, "epoch": 0, "loss": 2.0, "accuracy": None},
    {"step": 2, "epoch": 1, "margin/histogram": {"edges": [0.3, 0.3], "counts": [9]}},
    {"step": 4, "epoch": 2, "loss": 1.0, "margin/histogram": {"edges": [0.1, 0.3, 0.5], "counts": [4, 5]}},
]
# Opens the report in a frame, and writes what the browser made of it into its own page.
PROBE = """<iframe src="report.html" width="{width}" height="800" onload="
const page = this.contentDocument;
document.body.textContent = JSON.stringify({{
  title: page.title,
  summary: page.querySelector('#first').innerText,
  rows: [...page.querySelectorAll('tbody th')].map(cell => cell.innerText),
  images: [...page.images].map(image => [image.naturalWidth, image.alt.length]),
  requests: this.contentWindow.performance.getEntriesByType('resource').length,
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
}})"></iframe>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, identity = np.random.default_rng(0), np.arange(640) // 4
    noise = np.array([1.3, 0.6, 0.6, 0.05])[identity % 4, None]
    embeddings = rng.normal(size=(160, 16))[identity] + noise * rng.normal(size=(640, 16))
    faces = audit_embeddings(embeddings, identity, {"group": np.array(NAMES)[identity % 4]})
    faces.add("rank_one", Estimate(0.8765))
    results = {
        "faces": faces,
        "knn": results_of({"accuracy": 0.4321, "undefined": float("nan")}, doubts=[Doubt("Few.", stops_pass=False)]),
    }
    folder = tmp_path_factory.mktemp("output")
    joined = combine(results, [Doubt("Mind.", stops_pass=False)], {"bad_images": 3})
    joined.title, joined.facts = "A <b> run", count_facts({"bad_images": 3})
    write_output(OutputFolder(folder), joined, history=HISTORY)
    return folder


def test_results_are_prefixed_and_never_nan(folder):
    results = json.loads((folder / "results.json").read_text(), parse_constant=pytest.fail)
    assert results["metrics"]["knn/undefined"] is None and "faces/eer/=1+1" in results["intervals"]
    assert results["counts"]["bad_images"] == 3 and {"Mind.", "knn: Few."} <= set(results["warnings"])


def test_page_shows_every_part_and_no_group_as_perfect(folder):
    page = (folder / "report.html").read_text()
    assert all(text in page for text in ("0.8765", "0.4321", "Mind.", "Bad images", "figure", "margin over training"))
    row = re.search(r'<th scope="row">_东亚</th>(.*?)</td>', page.partition("</section>")[2], re.DOTALL)[1]
    assert "too few errors" in row and "0%" not in row.partition("<small>")[0]


def test_names_stay_text_in_figures_and_spreadsheets(folder):
    drawn = {text.strip() for text in ElementTree.parse(folder / "figures/faces_det.svg").getroot().itertext()}
    assert set(NAMES) <= drawn
    assert (folder / "figures/faces_det.pdf").read_bytes().startswith(b"%PDF")
    with (folder / "metrics.csv").open(encoding="utf-8-sig") as file:
        assert {row["group"] for row in csv.DictReader(file)} == {"", "'=1+1", *NAMES} - {"=1+1"}


def test_a_folder_is_unfinished_until_the_page_is_written(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(writing, "write_page", lambda *_, **__: 1 / 0)
        write_output(OutputFolder(tmp_path), results_of({"eer": 0.1}))
    assert not (tmp_path / "results.json").exists()
    write_output(OutputFolder(tmp_path), results_of({"eer": 0.1}))
    assert json.loads((tmp_path / "results.json").read_text())["metrics"] == {"eer": 0.1}


def test_the_page_alone_works_in_a_narrow_browser(folder, tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        pytest.skip("no Chromium")
    shutil.copy(folder / "report.html", tmp_path)
    (tmp_path / "probe.html").write_text(PROBE.format(width=400))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen["title"] == "A <b> run" and set(NAMES) <= set(seen["rows"])
    assert f"for {NAMES[0]}, " in seen["summary"]
    assert "beyond noise" in seen["summary"]
    assert len(seen["images"]) >= 5 and np.all(seen["images"])
    assert seen["requests"] == seen["overflow"] == 0
