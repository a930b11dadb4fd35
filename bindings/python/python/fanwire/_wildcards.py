"""The warning about a pattern that has another system's wildcard."""

import logging
from functools import lru_cache

from . import _native


@lru_cache
def warn_of_foreign_wildcard(pattern: str) -> None:
    """The cache keeps a pattern that is used again from being logged again."""
    if hint := _native.wildcard_hint(pattern):
        logging.getLogger("fanwire").warning("%s", hint)
