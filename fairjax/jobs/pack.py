"""Aligns, resizes and packs a set of faces. Calling it again finishes a pack that was stopped."""

from pathlib import Path

import numpy as np

from fairjax.data.dataset import has_image
from fairjax.data.experiments.face_sources import Landmarks, open_people
from fairjax.data.formats.packs import PackSource
from fairjax.data.images import Frame
from fairjax.data.pipeline.framing import framing_doubts
from fairjax.data.pipeline.packing import Packed, Packer
from fairjax.errors import InputError, check_range
from fairjax.outputs.folder import OutputFolder


def pack(
    path: Path, folder: OutputFolder, frame: Frame, *, landmarks: Landmarks, lossless: bool, max_unreadable: float
) -> Packed:
    check_range("--size", frame.size, at_least=16, at_most=1024)
    check_range("--crop", frame.crop, above=0, at_most=1)
    check_range("--max-unreadable", max_unreadable, at_least=0, below=1)
    folder.check("pack")
    if folder.path.resolve().is_relative_to(path.expanduser().resolve()):
        raise InputError(f"{folder} is inside the data that it would pack. Choose an --out elsewhere.")
    people = open_people("PATH", path, landmarks=landmarks, size=frame.size)
    people = people.doubted(*framing_doubts(people.dataset(frame)))
    # A pack's own lost images are read again, to be stored with their causes.
    aligned = (
        np.ones(len(people), bool) if isinstance(people.source, PackSource) else has_image(people.source, people.rows)
    )
    packer = Packer(people.take(aligned), frame, "PNG" if lossless else "JPEG", people.take(~aligned))
    with folder.claim("pack", packer.manifest()):
        packed = packer.write(folder.path, max_unreadable)
    if not packed.images:
        raise InputError(f"No image of {path} can be read and shows a usable face, so the pack {folder} is empty.")
    return packed
