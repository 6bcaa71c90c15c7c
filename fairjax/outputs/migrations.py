"""Brings what earlier releases stored up to date. Each function here takes one format, and the readers know no other.

A stored run's config is migrated in `config.resuming`, because that needs the defaults of each release. A file of
embeddings is migrated in `labels.provenance`, which lies below this package. Packs, maps and model files only gained
optional fields, which their readers allow for.
"""

import base64
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

# Before `metric_keys`, an attribute followed these metrics, and a group followed any other.
_ACROSS_GROUPS = (
    *("eer_std", "eer_gini", "eer_ser", "fmr_ratio", "fnmr_ratio", "fdr", "garbe"),
    *("equalized_odds", "worst_group_accuracy", "bias_accuracy"),
)
_OUR_STEM = re.compile(r"[a-z0-9_]+")


def _key_from_name(name: str, evaluators: Iterable[str]) -> dict[str, str]:
    evaluator = max((known for known in evaluators if name.startswith(f"{known}/")), key=len, default="")
    metric, _, rest = name.removeprefix(f"{evaluator}/").partition("/")
    return {"metric": metric, "attribute" if metric in _ACROSS_GROUPS else "group": rest, "evaluator": evaluator}


def current_results(content: dict[str, Any]) -> dict[str, Any]:
    """Adds to the content of a results.json what cc87c3d (`metric_keys`) and 0e077e4 (`doubts`) did not write."""
    if "metric_keys" not in content:
        content["metric_keys"] = {
            name: _key_from_name(name, content.get("fingerprints", {})) for name in content["metrics"]
        }
    if "doubts" not in content:  # A warning does not say whether it stops a pass, so each one may.
        content["doubts"] = [
            {"text": text, "stops_pass": True, "families": None} for text in content.get("warnings", [])
        ]
    return content


def unrecorded_figures(folder: Path, report: Path) -> list[Path]:
    """Returns our figures in a folder of cc87c3d, which kept no record of them. Its page has each SVG's bytes."""
    page = report.read_bytes() if report.is_file() else b""
    shown, found = set(re.findall(rb"image/svg\+xml;base64,([\w+/=]+)", page)), []
    candidates = [path for path in folder.glob("*.svg") if path.is_file() and _OUR_STEM.fullmatch(path.stem)]
    for svg in sorted(candidates, key=lambda path: (path.stat().st_mtime, len(path.name))):
        encoded = base64.b64encode(svg.read_bytes())
        if encoded not in shown:
            continue
        shown.remove(encoded)  # A later file with these bytes is the user's copy.
        found.append(svg)
        pdf = svg.with_suffix(".pdf")
        content = pdf.read_bytes() if pdf.is_file() else b""
        if b"Matplotlib" in content and b"/CreationDate" not in content:  # We leave out Matplotlib's usual date.
            found.append(pdf)
    return found
