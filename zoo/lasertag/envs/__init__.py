"""`lasertag:NAME` is `make(NAME)`."""

from .lasertag import make

__all__ = ["make"]
