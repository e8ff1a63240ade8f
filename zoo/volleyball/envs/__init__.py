"""`volleyball:NAME` is `make(NAME)`."""

from .volleyball import make

__all__ = ["make"]
