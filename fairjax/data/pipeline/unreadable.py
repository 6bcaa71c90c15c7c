"""The count of images that could not be read, and the limit on it."""

import logging
from collections.abc import Mapping

from fairjax.data.failures import FACELESS
from fairjax.errors import InputError

_logger = logging.getLogger(__name__)
ALWAYS_TOLERATED = 3


class UnreadableTally:
    """Names each unreadable image once, and stops the work when they exceed a fraction of `total`.

    An image with no usable face or no landmarks is a result, and is not counted.
    """

    def __init__(
        self, total: int, share: float, causes: Mapping[str, str] | None = None, *, setting: str = "data.max_unreadable"
    ) -> None:
        self._setting = setting
        self.limit = max(ALWAYS_TOLERATED, int(share * total)) if share else 0
        self.causes = dict(causes or {})

    def add(self, causes: Mapping[str, str]) -> None:
        for name, cause in causes.items():
            if name in self.causes or cause in FACELESS:
                continue
            self.causes[name] = cause
            _logger.info(f"Cannot read {name}: {cause}.")
            if len(self.causes) > self.limit:
                raise InputError(
                    f"{len(self.causes):,} images cannot be read so far, the last being {name}, and the limit is "
                    f"{self.limit:,}. Raise {self._setting}, or repair the images and start in a new folder."
                )
