"""The measures of a photograph, against faces whose pose, size, blur and exposure are known."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from fairjax.data.pipeline.alignment import TEMPLATE
from fairjax.embedding.conditions import CONDITIONS, measure_conditions

HEAD = np.column_stack([TEMPLATE - 56, [0, 0, 17.6, 0, 0]])
TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).uniform(0, 255, (112, 112, 3)), (1, 1, 0))


def measured(points=TEMPLATE, crop=TEXTURE):
    return dict(zip(CONDITIONS, measure_conditions(points[None], crop.round().astype(np.uint8)[None])[0], strict=True))


@pytest.mark.parametrize("yaw", [0, 15, -15, 50])
@pytest.mark.parametrize("roll", [0, 30])
def test_pose_is_the_yaw_whatever_the_roll_and_the_size(yaw, roll):
    points = 3 * Rotation.from_euler("yz", [yaw, roll], degrees=True).apply(HEAD)[:, :2] + 200
    assert measured(points)["pose"] == pytest.approx(abs(yaw), abs=0.1)


def test_the_length_of_a_nose_is_no_pose():
    assert measured(TEMPLATE + np.outer([0, 0, 1, 0, 0], [0, 6]))["pose"] < 0.1


def test_face_size_is_the_pixels_between_the_eyes():
    assert measured(2 * TEMPLATE + 40)["face_size"] == pytest.approx(70.5, abs=0.1)


def test_blur_lowers_the_sharpness_alone():
    plain, blurred = measured(), measured(crop=ndimage.gaussian_filter(TEXTURE, (2, 2, 0)))
    assert blurred["sharpness"] < 0.7 * plain["sharpness"]
    assert blurred["brightness"] == pytest.approx(plain["brightness"], abs=0.005)


def test_darkening_lowers_the_brightness_alone():
    plain, dark = measured(), measured(crop=TEXTURE / 2)
    assert dark["brightness"] == pytest.approx(plain["brightness"] / 2, abs=0.005)
    assert dark["sharpness"] == pytest.approx(plain["sharpness"], abs=0.01)


def test_a_black_crop_has_finite_measures():
    assert np.isfinite(list(measured(crop=np.zeros((32, 32, 1))).values())).all()
