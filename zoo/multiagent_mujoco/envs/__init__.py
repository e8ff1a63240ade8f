"""The MaMuJoCo adapter; `mamujoco:Hopper-3x1` is `make("Hopper-3x1")`."""

from .mamujoco import make

__all__ = ["make"]
