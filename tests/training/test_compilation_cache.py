import errno
import tempfile
import types

import jax
import pytest

from fairjax.training import compilation_cache


@pytest.fixture
def settings(monkeypatch, tmp_path):
    """Stands in for JAX's, which the other tests rely on."""
    values = {"jax_compilation_cache_dir": None, "jax_enable_compilation_cache": True}
    config = types.SimpleNamespace(values=values, update=values.__setitem__)
    monkeypatch.setattr(compilation_cache, "jax", types.SimpleNamespace(config=config))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return values


def test_an_entry_that_was_cut_short_is_removed(settings, tmp_path):
    folder = tmp_path / "fairjax" / "compiled"
    cache = jax._src.lru_cache.LRUCache(str(folder), max_size=1000)
    cache.put("whole", b"program")
    (folder / "half-cache").write_bytes(b"pro")
    compilation_cache.keep_compiled_programs()
    cache.put("next", b"program")
    assert [cache.get(key) for key in ("whole", "half", "next")] == [b"program", None, b"program"]
    assert settings["jax_compilation_cache_dir"] == str(folder)


def test_a_folder_that_cannot_be_written_is_not_used(settings, monkeypatch):
    def refuse(**options):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # Permissions would not stop root.
    compilation_cache.keep_compiled_programs()
    assert settings["jax_compilation_cache_dir"] is None
