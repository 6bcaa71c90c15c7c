import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from fairjax.data.experiments.face_sources import open_people, trainable
from fairjax.data.formats.landmarks import read_landmarks
from fairjax.data.images import UnreadableImage
from fairjax.data.pipeline.alignment import aligned_size, similarity, template, warp
from fairjax.errors import InputError
from tests.face_files import FIVE_POINTS, encoded, face, said, write

POINTS = np.array([[30.5, 40], [60, 34.25], [49, 55], [39, 72], [63, 67]])
NAMES = ["ann lee/1.jpg", "bob/1.jpg"]


def least_squares(points, target):
    """The 2 × 3 matrix of the best similarity, from its four linear unknowns."""
    design = np.array([row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])])
    a, b, right, down = np.linalg.lstsq(design, target.ravel())[0]
    return np.array([[a, -b, right], [b, a, down]])


def test_the_similarity_is_the_least_squares_one():
    turn, shift = similarity(POINTS, FIVE_POINTS)
    np.testing.assert_allclose(
        [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]], least_squares(POINTS, FIVE_POINTS)
    )


@pytest.mark.parametrize(
    ("size", "eye"), [(112, (38.2946, 51.6963)), (224, (76.5892, 103.3926)), (256, (92.5892, 103.3926))]
)
def test_the_warp_is_bilinear_and_black_outside(size, eye):
    np.testing.assert_allclose(template(size)[0], eye)
    pixels = np.random.default_rng(0).integers(0, 256, (80, 75), np.uint8)
    back = np.linalg.inv(np.vstack([least_squares(POINTS, template(size)), [0, 0, 1]]))
    rows, columns = np.indices((size, size))
    x, y, _ = np.tensordot(back, [columns, rows, np.ones_like(rows)], 1)
    expected = ndimage.map_coordinates(pixels.astype(float), [y, x], order=1, mode="grid-constant")
    assert (expected == 0).sum() > size
    np.testing.assert_allclose(np.asarray(warp(Image.fromarray(pixels), POINTS, size)), expected, atol=1.001)


def test_sizes_without_a_template_are_aligned_larger():
    assert [aligned_size(size) for size in (48, 112, 128, 160, 224, 256)] == [112, 112, 128, 224, 224, 256]


def line(path, points, separator=","):
    return separator.join([path, *map(str, np.ravel(points))]) + "\n"


NUMBERED = "path," + ",".join(f"x{point},y{point}" for point in range(1, 6)) + "\n"
NAMED = ",".join(
    f"{name}_{axis}" for name in ("Left Eye", "right_eye", "nose", "mouth_left", "rightmouth") for axis in "xy"
)
SIXTY_EIGHT = np.zeros((68, 2))
SIXTY_EIGHT[36:48] = np.repeat(POINTS[:2], 6, axis=0) + np.tile([[1], [-1]], (6, 2))
SIXTY_EIGHT[[30, 48, 54]] = POINTS[2:]
FORMS = {
    "RFW": line("/test/data/Asian/bob/1.jpg\t7", POINTS, "\t"),
    "no label": line("bob/1.jpg", POINTS, " "),
    "tab, then spaces": line("bob/1.jpg\t7", POINTS, " "),
    "decimal commas": "bob\\1.jpg" + line("", POINTS, ";").replace(".", ","),
    "numbered": NUMBERED + line("bob/1.jpg", POINTS) + "ann lee/1.jpg" + "," * 10,
    "no face as -1": NUMBERED + line("bob/1.jpg", POINTS) + line("ann lee/1.jpg", [-1] * 10),
    "xs, then ys": "file,x0,x1,x2,x3,x4,y0,y1,y2,y3,y4\n" + line("bob/1.jpg", POINTS.T),
    "named, after a box": f"image,x1,y1,x2,y2,{NAMED}\n" + line("bob/1.jpg,0,0,9,9", POINTS),
    "the person's own left": f"image,{NAMED}\n" + line("bob/1.jpg", POINTS[[1, 0, 2, 4, 3]]),
    "68 points": "path," + ",".join(f"x_{at},y_{at}" for at in range(68)) + "\n" + line("bob/1.jpg", SIXTY_EIGHT),
}


@pytest.mark.parametrize("form", FORMS)
def test_landmarks_in_every_form(tmp_path, form):
    found = read_landmarks([write(tmp_path / "points.txt", FORMS[form])], NAMES)
    np.testing.assert_allclose(found, [np.full((5, 2), np.nan), POINTS])


def test_a_long_list(tmp_path):
    names, shifts = [f"a/{row}.jpg" for row in range(10_005)], np.arange(10_005)[:, None, None]
    content = "".join(line(name, points, " ") for name, points in zip(names, POINTS + shifts, strict=True))
    np.testing.assert_allclose(read_landmarks([write(tmp_path / "lmk.txt", content)], names), POINTS + shifts)


@pytest.fixture
def photographs(tmp_path):
    for name in NAMES:
        write(tmp_path / "faces" / name, encoded(face(0, 0, 200)))
    return tmp_path / "faces"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (line("bob/1.jpg", POINTS) + line("bob/1.jpg", POINTS + 1), "line 2: bob/1.jpg has other landmarks"),
        (line("bob/1.jpg,7", POINTS) + line("ann lee/1.jpg", POINTS), "line 2: expected a path"),
        (line("1.jpg", POINTS), "line 1: several images are named 1.jpg"),
        (line("cy/1.jpg", POINTS), "none of the images"),
        (line("bob/1.jpg,7", [*POINTS.ravel()[:-1], ""]), "not shaped like upright faces"),
        (line("bob/1.jpg", POINTS / 200), "in pixels"),
        (line("bob/1.jpg", POINTS.T), "not shaped like upright faces"),
        (line("bob/1.jpg", POINTS[:, ::-1]), "not shaped like upright faces"),
        (line("bob/1.jpg", POINTS).replace("49.0", "4g"), "line 1: '4g' is not a number"),
        ("path,x1,y1\nbob/1.jpg,1,2\n", "needs five points"),
    ],
)
def test_bad_landmarks(tmp_path, photographs, content, message):
    with pytest.raises(InputError, match=message):
        open_people("data.path", photographs, landmarks=str(write(tmp_path / "points.csv", content)))


def test_people_are_aligned_and_those_without_landmarks_counted(tmp_path, photographs):
    write(tmp_path / "txts/bob_lmk.txt", line("bob/1.jpg", POINTS))
    people = trainable(open_people("data.path", photographs, landmarks=str(tmp_path / "txts")))
    assert "Left out 1 of 2 images, which have no landmarks or no usable face. One is ann lee/1.jpg" in said(people)
    assert people.paths() == ["bob/1.jpg"]
    with Image.open(photographs / "bob/1.jpg") as image:
        np.testing.assert_array_equal(people.source.read(people.rows[0]), warp(image, POINTS, 112))


def test_landmarks_of_a_larger_copy_are_noticed(tmp_path, photographs):
    people = open_people(
        "data.path", photographs, landmarks=str(write(tmp_path / "a.csv", line("bob/1.jpg", POINTS * 8)))
    )
    with pytest.raises(UnreadableImage, match="outside its 200 × 200 pixels"):
        people.source.read(trainable(people).rows[0])
