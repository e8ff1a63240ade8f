"""`overcooked:NAME` is `make(NAME)`."""

from .overcooked import make

__all__ = ["make"]
