"""Brings what earlier releases stored up to date. Each function here takes one format, and the readers know no other.

A stored run's config is migrated in `config.resuming`, because that needs the defaults of each release. Model files,
ONNX metadata and checkpoints have needed no migration: an older one lacks a checksum, and is otherwise a valid new one.
"""

import base64
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fairjax.doubts import Doubt, store_doubts

# Before `metric_keys`, an attribute followed these metrics, and a group followed any other.
_ACROSS_GROUPS = (
    *("eer_std", "eer_gini", "eer_ser", "fmr_ratio", "fnmr_ratio", "fdr", "garbe"),
    *("equalized_odds", "worst_group_accuracy", "bias_accuracy"),
)
_OUR_STEM = re.compile(r"[a-z0-9_]+")
_OLD_FAULT = "An earlier fairjax noted a fault of these images. Its words may name people, so they need --show-people."


def _as_doubts(sentences: Iterable[str], *, stops_pass: bool) -> list[dict[str, Any]]:
    return store_doubts(Doubt(_OLD_FAULT, stops_pass=stops_pass, private=sentence) for sentence in sentences)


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


def current_provenance(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 of an embeddings file has sentences that do not say what they stop. Work that had any is not reused."""
    if stored["format"] > 1:
        return stored
    remarks = _as_doubts(stored.get("warnings", []), stops_pass=False)
    return stored | {
        "doubts": _as_doubts(stored.get("doubts", []), stops_pass=True) + remarks,
        "reading": {"attributes": stored.get("audit_by", [])},
        "kept_by": "eval" if "audit_by" in stored else "probe" if "for_probe" in stored else "",
        "key": "" if remarks or stored.get("feeding_doubts") else stored.get("key", ""),
    }


def current_listings(listings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Before format 3, a pack's listings have sentences for doubts, and do not say whose images they lost."""
    first, others = listings[0], listings[1:]
    doubts = list(first.get("doubts", []))
    if "lost" not in first:
        doubts = _as_doubts(doubts, stops_pass=True)
    if framing := first.get("framing"):
        doubts += _as_doubts([framing], stops_pass="not the model's size" not in framing)
    if untraced := [name for listing in listings if "lost" not in listing for name in listing["unreadable"]]:
        text = f"{len(untraced):,} images were left out of this older pack, and no figure counts them. Pack it again."
        doubts += store_doubts([Doubt(text, stops_pass=True, of_absent_images=True, private=f"One is {untraced[0]}.")])
    none_lost: dict[str, Any] = {"lost": {"paths": [], "identity": [], "group": [], "cause": []}}
    return [none_lost | listing for listing in (first | {"doubts": doubts}, *others)]


def current_map(arrays: dict[str, Any]) -> dict[str, Any]:
    """A map of format 1 only recentres, and does not record its model."""
    return {"design": "recentre", "origin": "{}"} | arrays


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
