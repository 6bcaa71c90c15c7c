import zipfile

import numpy as np
import pytest

from fairjax.errors import InputError
from fairjax.outputs.archives import open_arrays, read_archive, write_archive, write_embeddings


@pytest.mark.parametrize("own", [7, "RGB", ["jpg", "png"]])
def test_an_array_named_format_is_the_users_own(tmp_path, own):
    np.savez(tmp_path / "theirs.npz", format=own)
    write_embeddings(tmp_path / "ours.npz", {"format": own, "file": [1, 2]}, mapped=False)
    for name in ("theirs.npz", "ours.npz"):
        with open_arrays(tmp_path / name) as arrays:
            assert arrays.read("format").tolist() == own and not arrays.is_mapped


def test_embeddings_carry_their_version_and_origin_in_the_comment(tmp_path):
    path = tmp_path / "e.npz"
    write_embeddings(path, {"embeddings": np.eye(2)}, mapped=True, origin={"model_sha256": "ab"})
    with open_arrays(path) as arrays:
        assert arrays.is_mapped and arrays.origin == {"model_sha256": "ab", "format": 2} and arrays.read("format") == 2

    def comment(text):
        with zipfile.ZipFile(path, "a") as archive:
            archive.comment = text

    comment(b"fairjax debias " + b"0" * 64)
    with open_arrays(path) as arrays:
        assert arrays.is_mapped and not arrays.origin
    comment(b'fairjax embed {"format": 3}')
    with pytest.raises(InputError, match="Upgrade"), open_arrays(path):
        pass


def test_our_own_archive_needs_a_version_that_we_read(tmp_path):
    path = tmp_path / "a.npz"
    write_archive(path, {"a": [1, 2]}, version=2, compress=True)
    assert {name: array.tolist() for name, array in read_archive(path, version=2, remedy="").items()} == {"a": [1, 2]}
    with pytest.raises(InputError, match="Upgrade"):
        read_archive(path, version=1, remedy="")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"damaged.*Again\.$"):
        read_archive(path, version=2, remedy="Again.")
    np.savez(path, a=1)
    with pytest.raises(InputError, match="no format version"):
        read_archive(path, version=1, remedy="")
