"""The networks. Subclass `SampledEfficientZeroModel` to bring your own."""

from lzero_ma.algorithms.efficientzero.model import SampledEfficientZeroModel

__all__ = ["SampledEfficientZeroModel"]
