import json

import numpy as np
import pytest

from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels.columns import Columns
from fairjax.labels.embeddings import Embeddings
from fairjax.labels.pairs import Pairs
from fairjax.labels.provenance import ModelSignature, Provenance
from fairjax.labels.reading import Join, Reading

PROVENANCE = Provenance(
    model=ModelSignature("ab", "--mean=0", (1.0, 0.5)),
    facts={"Model": "m"},
    reading=Reading(attributes=("format",), joins=(Join("t.csv", "name", "people", 2, 2),)),
    doubts=(Doubt("Odd.", stops_pass=True, families=("format",), private="Ann"),),
    is_mapped=True,
    kept_by="eval",
)
LABELS = {"identity": ["a", "a", "b"], "format": ["jpg", "png", "png"], "file": [1, 2, 3]}
PAIRS = Pairs(np.array([[0, 1], [0, 2]]), np.array([True, False]))
FACES = Embeddings(np.eye(2), Columns.of_arrays(LABELS, "faces"), np.array(["", "no face", ""]), PAIRS, PROVENANCE)


def test_a_file_gives_back_everything_whatever_the_labels_are_called(tmp_path):
    FACES.save(tmp_path / "e.npz")
    found = Embeddings.load(tmp_path / "e.npz")
    np.testing.assert_array_equal(found.values, FACES.values)
    np.testing.assert_array_equal(found.causes, FACES.causes)
    np.testing.assert_array_equal(found.pairs.rows, PAIRS.rows)
    assert {column.name: column.values.tolist() for column in found.columns} == LABELS
    assert found.provenance == PROVENANCE
    assert (tmp_path / "e.npz").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("own", [7, "RGB"])
def test_an_array_named_format_is_the_users_own(tmp_path, own):
    np.savez(tmp_path / "theirs.npz", embeddings=np.eye(2), format=own)
    assert Embeddings.load(tmp_path / "theirs.npz").provenance == Provenance()


def test_the_first_release_marked_only_a_map():
    assert Provenance.from_comment(b"fairjax debias " + b"0" * 64, "") == Provenance(is_mapped=True)


@pytest.mark.parametrize(("warnings", "key"), [([], "k"), (["See Ann."], "")])
def test_work_of_format_1_is_reused_unless_it_had_sentences(warnings, key):
    stored = {"format": 1, "key": "k", "audit_by": ["race"], "warnings": warnings}
    found = Provenance.from_comment(b"fairjax embed " + json.dumps(stored).encode(), "")
    assert (found.kept_by, found.key, found.reading.attributes) == ("eval", key, ("race",))


def test_a_newer_format_is_refused():
    with pytest.raises(InputError, match="Upgrade"):
        Provenance.from_comment(b'fairjax embed {"format": 99}', "")
