"""Footsies' scripted opponents. Its first action does nothing, so the built-in `noop` serves."""

from typing import Any

_BACK = 1


def retreat(observation: Any, agent: str, random: Any) -> int:
    return _BACK
