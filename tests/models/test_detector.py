import csv
import hashlib

import huggingface_hub
import numpy as np
import pytest
from PIL import Image

from fairjax.errors import InputError
from fairjax.models.detection import yunet
from fairjax.models.detection.detector import Detector
from tests.models.test_onnx import foreign
from tests.photographs import OFFSETS, SYMMETRIC, photograph, points_of, see_squares, write_yunet


@pytest.mark.parametrize(("size", "rigid"), [("H,W", False), ("640,640", False), ("64,128", True)])
def test_a_cell_is_decoded_at_its_stride(tmp_path, size, rigid):
    network = yunet.YuNet(write_yunet(tmp_path / "y.onnx", size, rigid=rigid))
    assert network.fixed_size == ((128, 64) if rigid else None)
    image = photograph((90, 50), (48, 16, 16))
    image.paste("blue", (0, 0, 32, 32))
    faces = network(image)
    assert len(faces) == 5  # Four cells of stride 8 and one of 16. That of 32 scores √(0.25 · 0.81), under 0.5.
    assert faces[-1]["score"] == pytest.approx(0.9)
    np.testing.assert_allclose(faces["centre"], [[50, 20], [58, 20], [50, 28], [58, 28], [52, 24]])
    np.testing.assert_allclose(faces[-1]["size"], [16, 16 * np.e], rtol=1e-6)
    np.testing.assert_allclose(faces[-1]["points"], (48, 16) + 16 * np.reshape(OFFSETS["kps"], (5, 2)))


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    monkeypatch.setattr(yunet.YuNet, "__call__", see_squares)
    return write_yunet(tmp_path / "y.onnx")


@pytest.mark.parametrize("rigid", [False, True])
@pytest.mark.parametrize(
    ("size", "square"),
    [((60, 40), (5, 9, 20)), ((250, 300), (0, 160, 100)), ((900, 1000), (50, 70, 800)), ((3000, 900), (1490, 610, 20))],
    ids=["tiny", "at the edge", "filling it", "small and across tiles"],
)
def test_a_face_of_any_size_gets_its_points(stand_in, size, square, rigid):
    path = write_yunet(stand_in, "320,320", rigid=True) if rigid else stand_in
    found = Detector(path)(photograph(size, square))
    assert found.faces == 1
    np.testing.assert_allclose(found.points, points_of(*square), atol=square[2] / 100)


def test_a_tilt_that_the_network_halves_is_found_by_turning(stand_in, monkeypatch):
    def halving(network, image):
        pixels = np.asarray(image)
        centre, chin = (np.argwhere(pixels[..., channel] > 127).mean(axis=0) @ [1j, 1] for channel in (0, 2))
        down = (chin - centre) / 1j
        points = centre + 0.5 + 0.5j + SYMMETRIC @ [4, 4j] * abs(down) * np.exp(0.5j * np.angle(down))
        faces = see_squares(network, image)
        faces["points"] = np.column_stack([points.real, points.imag])
        return faces

    monkeypatch.setattr(yunet.YuNet, "__call__", halving)
    image = photograph((300, 300), (100, 100, 100))
    image.paste("magenta", (140, 165, 160, 185))
    offsets = SYMMETRIC @ [100, 100j] * np.exp(1j * np.radians(30))
    found = Detector(stand_in)(image.rotate(-30, Image.Resampling.BILINEAR))
    np.testing.assert_allclose(found.points @ [1, 1j], 149.5 + 149.5j + offsets, atol=1.5)


@pytest.mark.parametrize("turns", [0, 1, 2, 3])
@pytest.mark.parametrize("score_if_turned", [0, 0.9])
def test_a_photograph_on_its_side_or_upside_down_gets_the_points_of_its_face(
    stand_in, monkeypatch, turns, score_if_turned
):
    def upright_only(network, image):
        """Like YuNet, it gives any face the points of an upright one, and a turned one a lower score or none."""
        pixels, faces = np.asarray(image), see_squares(network, image)
        centre, chin = (np.argwhere(pixels[..., channel] > 127).mean(axis=0) for channel in (0, 2))
        faces["score"] = 0.94 if chin[0] - centre[0] > abs(chin[1] - centre[1]) else score_if_turned
        return faces[faces["score"] > 0]

    monkeypatch.setattr(yunet.YuNet, "__call__", upright_only)
    image = photograph((300, 200), (40, 60, 100))
    image.paste("magenta", (80, 125, 100, 145))
    wanted, size = points_of(40, 60, 100), image.size
    for _ in range(turns):
        wanted, size = np.column_stack([wanted[:, 1], size[0] - 1 - wanted[:, 0]]), size[::-1]
    np.testing.assert_allclose(Detector(stand_in)(image.rotate(90 * turns, expand=True)).points, wanted, atol=1.5)


def test_each_rule_chooses_among_several_faces(stand_in):
    central, largest = (180, 120, 40), (10, 10, 90)
    image = photograph((400, 300), central, largest)
    np.testing.assert_allclose(Detector(stand_in)(image).points, points_of(*central), atol=1)
    np.testing.assert_allclose(Detector(stand_in, "largest")(image).points, points_of(*largest), atol=1)
    assert Detector(stand_in, "only")(image)[2:] == (2, "several faces")
    assert Detector(stand_in, "only")(Image.new("L", (3000, 1)))[2:] == (0, "no face")


@pytest.mark.parametrize(("seen_again", "faces"), [(True, 1), (False, 0)])
def test_a_doubtful_face_must_show_again_in_a_close_up(stand_in, monkeypatch, seen_again, faces):
    def doubtful(network, image):
        found = see_squares(network, image)
        found["score"] = 0.6
        return found if seen_again or image.size == (200, 200) else found[:0]

    monkeypatch.setattr(yunet.YuNet, "__call__", doubtful)
    assert Detector(stand_in)(photograph((200, 200), (50, 50, 60))).faces == faces


def test_the_default_weights_must_have_the_publishers_hash(stand_in, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *names: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *names, **options: str(stand_in))
    with pytest.raises(InputError, match="not its publisher's"):
        Detector()
    monkeypatch.setattr(yunet, "SHA256", hashlib.sha256(stand_in.read_bytes()).hexdigest())
    assert yunet.SHA256 in Detector().description


def test_a_failed_download_names_the_remedy(monkeypatch):
    def offline(*names, **options):
        raise ConnectionError("offline")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *names: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(InputError, match="--detector=FILE"):
        Detector()


@pytest.mark.parametrize("shape", ["N,3,4,4", "1,3,H,W", "1,48"])
def test_another_model_is_not_taken_for_a_detector(tmp_path, shape):
    with pytest.raises(InputError, match="not a YuNet"):
        Detector(foreign(tmp_path, f"(float[{shape}] data) => (float[?,?] out)"))


def test_the_real_detector_finds_the_pupils(shared_data):
    cached = huggingface_hub.try_to_load_from_cache(yunet.REPOSITORY, yunet.FILE)
    if not isinstance(cached, str):
        pytest.skip("YuNet has not been downloaded")
    detector, errors = Detector(), []
    for row in list(csv.DictReader((shared_data / "london/pupils.csv").open()))[::4]:
        pupils = np.array([[row[f"{side}_{axis}"] for axis in "xy"] for side in ("left", "right")], float)
        eyes = detector(Image.open(shared_data / "london/photos" / row["path"])).points[:2]
        errors.append(np.linalg.norm(eyes - pupils, axis=1).mean() / np.linalg.norm(pupils[0] - pupils[1]))
    assert np.mean(errors) < 0.07
