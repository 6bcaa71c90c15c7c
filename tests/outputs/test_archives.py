import numpy as np
import pytest

from fairjax.errors import InputError
from fairjax.outputs.archives import read_archive, write_archive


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
