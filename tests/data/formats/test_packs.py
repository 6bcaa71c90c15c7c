import json

import numpy as np
import pytest

from fairjax.data.experiments.evaluation_sets import open_test_set
from fairjax.data.experiments.face_sources import open_people, trainable
from fairjax.data.formats.packs import listing_path, write_listing
from fairjax.data.images import Frame
from fairjax.data.pipeline.loader import read_causes
from fairjax.data.pipeline.unreadable import UnreadableTally
from fairjax.main import main
from tests.face_files import FIVE_POINTS, said, tabbed, write
from tests.tiny import write_faces


@pytest.fixture
def pack(tmp_path):
    """One image is unreadable, and person_2 has no landmarks."""
    faces = write_faces(tmp_path / "faces", people=3, images=2, size=16)
    write(faces / "person_1/0.png", b"?")
    paths = [path.relative_to(faces) for path in faces.glob("person_[01]/*")]
    landmarks = write(tmp_path / "points.txt", tabbed((path, *(FIVE_POINTS / 7).ravel()) for path in paths))
    assert main(["pack", str(faces), f"--out={tmp_path / 'pack'}", "--size=16", f"--landmarks={landmarks}"]) == 0
    return tmp_path / "pack"


def test_a_test_set_has_a_pack_s_lost_images_with_their_people_and_causes(pack, tmp_path):
    assert main(["pack", str(pack), f"--out={tmp_path / 'again'}", "--size=16"]) == 0
    for folder in (pack, tmp_path / "again"):
        _, task = open_test_set(folder, Frame(16))
        causes = read_causes(task.dataset, UnreadableTally(6, 0.5))
        assert [cause.partition(":")[0] for cause in causes] == [""] * 3 + ["unreadable"] + ["no landmarks"] * 2
        assert task.identity[causes != ""].tolist() == ["person_1", "person_2", "person_2"]
        assert task.readable(lambda _, causes=causes: causes == "").causes.tolist() == causes.tolist()
        assert not task.doubts


def test_training_leaves_them_out(pack):
    people = trainable(open_people("data.path", pack))
    np.testing.assert_array_equal(people.rows, range(3))
    assert "Left out 3 of 6 images" in said(people)


def test_an_older_pack_that_lost_images_passes_no_gate(pack):
    listing = json.loads(listing_path(pack, 0).read_text())
    del listing["lost"], listing["listing_sha256"], listing["format"]
    write_listing(pack, 0, listing | {"doubts": ["Left out /home/ann/1.heic."]})
    people = open_people("data.path", pack)
    assert [doubt.stops_pass for doubt in people.doubts] == [True, True]
    assert "/home/ann" in said(people)
    assert not [doubt for doubt in people.doubts if "ann" in doubt.text]
