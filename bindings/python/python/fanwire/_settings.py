"""Settings, from Python's values to the text that every language gives them in."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeAlias

from . import _native
from .errors import SettingError

SettingValue: TypeAlias = str | float | timedelta | os.PathLike[str] | Iterable[str] | None


@dataclass(frozen=True, slots=True)
class SettingInfo:
    """A keyword that `Node` takes."""

    name: str
    value_name: str
    default: str
    help: str


SETTINGS: Mapping[str, SettingInfo] = {it["name"]: SettingInfo(**it) for it in _native.settings()}
"""Every setting, by name."""


def as_texts(settings: Mapping[str, SettingValue]) -> list[tuple[str, str]]:
    """Each name with its value as text. `None` leaves a setting out."""
    return [(name, _as_text(name, it)) for name, it in settings.items() if it is not None]


def policy_texts(policy: Mapping[str, SettingValue]) -> list[tuple[str, str]]:
    """As `as_texts`, but refuses a `max_stall` of `None`, which reads as if it meant never."""
    if policy.get("max_stall", "") is None:
        raise SettingError('max_stall cannot be None; write "never", or leave it out')
    return as_texts(policy)


def _as_text(name: str, value: SettingValue) -> str:
    setting = SETTINGS.get(name.replace("-", "_"))
    match value:
        case bool():
            return str(value).lower()
        case timedelta():
            return f"{value // timedelta(microseconds=1)}us"
        case int() | float() if setting and setting.value_name.startswith("TIME"):
            return (
                "never" if value == float("inf") else f"{value:.9f}".rstrip("0").rstrip(".") + "s"
            )
        case float() if value.is_integer():
            return str(int(value))
        case os.PathLike():
            return os.fspath(value)
        case str() | int() | float():
            return str(value)
        case bytes() | bytearray():
            raise TypeError(f"the setting {name} takes text, not bytes")
        case Iterable():
            return ",".join(map(str, value))
    return str(value)
