"""The networks. Subclass `SampledEfficientZeroModel` to bring your own."""

from lzero_ma.model.sampled_efficientzero import SampledEfficientZeroModel

__all__ = ["SampledEfficientZeroModel"]
