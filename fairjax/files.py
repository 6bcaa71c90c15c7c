"""Files that are written whole or not at all, and JSON that carries a format version."""

import contextlib
import hashlib
import json
import math
import os
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fairjax.errors import InputError

PARTIAL_SUFFIX = ".partial"
_OWNER_ONLY = 0o600
_ABSOLUTE_PATH = re.compile(r"""(?<![^\s'"=,(\[])/(?=[\w.])""")
_FOLDERS = re.compile(r"""(?:[^\s/'",]+/)*""")


@contextlib.contextmanager
def atomic_path(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yields a temporary path beside `path`, and moves it there only if the block succeeds.

    A `private` file, which is any that holds names or templates, is its owner's alone from its first byte.
    """
    temporary = path.with_name(f".{path.name}.{os.getpid()}@{socket.gethostname()}{PARTIAL_SUFFIX}")
    try:
        if private:
            temporary.touch(_OWNER_ONLY)
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        if private and temporary.stat().st_mode & 0o077:  # A writer may have replaced the file.
            with contextlib.suppress(PermissionError):  # FAT and some network mounts have no modes.
                temporary.chmod(_OWNER_ONLY)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def encode(text: str) -> bytes:
    """Returns UTF-8. The bytes of a file name that is not UTF-8 come out as escapes."""
    return text.encode("utf-8", "backslashreplace")


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    with atomic_path(path, private=private) as temporary:
        temporary.write_bytes(encode(text))


def without_folders(text: str) -> str:
    """Cuts each absolute path in `text` to its last name, for a file that will be shared.

    Only the file system can tell where a path with spaces ends, so it is asked first.
    """
    for match in reversed(list(_ABSOLUTE_PATH.finditer(text))):
        start, end = match.span()
        while (slash := text.find("/", end) + 1) and os.path.isdir(text[start:slash]):
            end = slash
        end += len(_FOLDERS.match(text, end)[0])  # type: ignore[index]
        text = text[:start] + text[end:]
    return text


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_facts(paths: Sequence[Path], digests: Sequence[str]) -> dict[str, str]:
    """Returns a report's row for each name. Files of one name, in different folders, share it."""
    facts: dict[str, str] = {}
    for path, digest in zip(paths, digests, strict=True):
        name = f"SHA-256 of {path.name}"
        facts[name] = f"{facts[name]}, {digest}" if name in facts else digest
    return facts


def to_plain(value: Any) -> Any:
    """Returns `value` in JSON's own types: arrays become lists, and NaN and infinities become None."""
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return to_plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, content: Mapping[str, Any], *, version: int, private: bool = False) -> None:
    """Writes `content` atomically, with `version` under the key `format`."""
    text = json.dumps({"format": version, **to_plain(content)}, indent=2, ensure_ascii=False)
    write_text(path, text + "\n", private=private)


def check_format(where: object, content: Any, *, version: int) -> None:
    """Refuses stored content that has no format version, or one newer than `version`."""
    found = content.get("format") if isinstance(content, Mapping) else None
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{where} has no format version, so fairjax did not write it.")
    if found > version:
        raise InputError(f"{where} has format {found}, and this fairjax reads up to {version}. Upgrade fairjax.")


def read_json(path: Path, *, version: int) -> dict[str, Any]:
    """Reads a file of `write_json` whose format is at most `version`."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    check_format(path, content, version=version)
    return content
