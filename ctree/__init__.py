"""The compiled core: search trees and network kernels. It knows nothing of torch."""

from dataclasses import dataclass

try:
    from ._core import (
        MEAN_LIMIT,
        RAW_ACTION_LIMIT,
        WIDENING,
        Forest,
        Mlp,
        Network,
        Searcher,
        available_kernels,
        two_hot_loss,
        use_kernels,
    )
except ImportError as error:
    raise ImportError(
        f"lzero-ma's compiled core is not built for this Python ({error}). In the checkout, run "
        "`pip install -e .` or `python setup.py build_ext --inplace`; both need a C++17 compiler."
    ) from error

__all__ = [
    "MEAN_LIMIT",
    "RAW_ACTION_LIMIT",
    "WIDENING",
    "Forest",
    "Mlp",
    "Network",
    "Searcher",
    "Settings",
    "available_kernels",
    "two_hot_loss",
    "use_kernels",
]


@dataclass(frozen=True)
class Settings:
    """How one search runs; `src/forest.hpp` explains each field."""

    halving: bool = True
    candidates: int = 8
    simulations: int = 16
    temperature: float = 0.0
    min_value_range: float = 0.0
    pb_c_init: float = 1.25
    pb_c_base: float = 19652.0
    noise_weight: float = 0.0
    noise_alpha: float = 0.3
    sharpness: float = 5.0
    prior_weight: float = 1.0
    spread: float = 1.0
    wide_spread: float = 2.0
    jitter: float = 0.0
