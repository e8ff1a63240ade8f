"""Errors whose message alone tells the user what to do; the command line prints no traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """An option, environment or file that cannot be used."""


class RunError(RuntimeError):
    """A run that started and cannot go on."""


class EnvError(RunError):
    """An environment failed or hung. What the run has learnt is sound, and can be saved."""


def nearest(word: str, known: Iterable[str]) -> str:
    """The known word that `word` most resembles."""
    return difflib.get_close_matches(word, list(known), n=1, cutoff=0)[0]
