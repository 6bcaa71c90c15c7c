import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from fairjax.data.dataset import ArraySource, Dataset
from fairjax.data.experiments.evaluation_sets import open_images
from fairjax.data.images import Frame
from fairjax.data.pipeline.alignment import template
from fairjax.data.pipeline.framing import framing_doubts
from fairjax.main import main
from tests.face_files import FIVE_POINTS, encoded, face, said, write


def warning_for(images, frame):
    pixels = np.stack([np.asarray(image.convert("RGB")) for image in images])
    return " ".join(map(str, framing_doubts(Dataset(ArraySource(pixels), frame, np.arange(len(pixels))))))


def drawn_faces(points, side=112):
    """Eyes, a nose and a mouth as dark marks on a face, in front of a background that differs each time."""
    unit = float(points[1, 0] - points[0, 0]) / 35
    for number in range(20):
        image = face(number, 0, side)
        draw = ImageDraw.Draw(image)
        draw.circle(tuple(points[2] - (0, 10 * unit)), 50 * unit, (190, 160, 140))
        for point, radius in zip(points[:3], (7, 7, 5), strict=True):
            draw.circle(tuple(point), radius * unit, (70, 60, 50))
        draw.line(points[3:].ravel().tolist(), (120, 80, 80), round(6 * unit))
        yield image.filter(ImageFilter.GaussianBlur(3 * unit))


@pytest.mark.parametrize(
    ("sizes", "frame", "warning"),
    [
        ([(112, 112)] * 2, Frame(112), ""),
        ([(299, 299)] * 2, Frame(299), ""),
        ([(54, 54)] * 2, Frame(48, crop=48 / 54), ""),
        ([(224, 224)] * 2, Frame(112), "are 224 × 224, not the model's size"),
        ([(64, 64)] * 2, Frame(112), "are 64 × 64, not the model's size"),
        ([(250, 250)] * 2, Frame(112, crop=0.5), "only approximates alignment"),
        ([(400, 400)] * 2, Frame(112), "look unaligned (400 × 400)"),
        ([(92, 112)] * 2, Frame(112), "look unaligned (92 × 112)"),
        ([(112, 112), (60, 60)], Frame(112), "and other sizes"),
        ([(112, 112)] * 2, Frame(112, crop=0.5), "look aligned already"),
    ],
)
def test_what_sizes_tell(tmp_path, sizes, frame, warning):
    for number, size in enumerate(sizes):
        write(tmp_path / f"{number}/1.jpg", encoded(Image.new("L", size)))
    doubts = open_images(tmp_path, frame).doubts
    assert [warning in doubt.text for doubt in doubts] == ([True] if warning else [])
    assert all(doubt.stops_pass != ("not the model's size" in warning) for doubt in doubts)


def test_photographs_shrunk_to_the_model_s_size_are_told_by_their_mean_face():
    assert "look unaligned (their mean face" in warning_for(drawn_faces(FIVE_POINTS / 2 + 28), Frame(112))
    assert not warning_for(drawn_faces(FIVE_POINTS), Frame(112))
    assert not warning_for(drawn_faces(template(128), 128), Frame(128))


def test_images_without_a_mean_face_raise_no_alarm():
    assert not warning_for([face(number // 4, number, 112) for number in range(32)], Frame(112))


def test_a_pack_remembers_that_its_photographs_were_unaligned(tmp_path):
    for number in range(2):
        write(tmp_path / f"photos/{number}/1.jpg", encoded(face(number, 0, 200)))
    assert main(["pack", str(tmp_path / "photos"), f"--out={tmp_path / 'pack'}"]) == 0
    assert "look unaligned (200 × 200)" in said(open_images(tmp_path / "pack", Frame(112)), stops_pass=True)


def test_real_photographs(shared_data):
    assert "look unaligned (450 × 450)" in said(open_images(shared_data / "london/photos", Frame(112)))
