"""`slimevolley:NAME` is `make(NAME)`."""

from .slimevolley import make

__all__ = ["make"]
