"""The forms that arguments may take."""

from datetime import timedelta
from typing import TYPE_CHECKING, TypeAlias

Time: TypeAlias = float | timedelta | str
"""Seconds, a `timedelta`, or text with a unit such as `"250us"`."""

if TYPE_CHECKING:
    from typing_extensions import Buffer
else:
    # Python 3.11 has no class for all buffers.
    Buffer = bytes | bytearray | memoryview

Data: TypeAlias = Buffer | str
"""Bytes, any other buffer, or text, which is sent as UTF-8."""
