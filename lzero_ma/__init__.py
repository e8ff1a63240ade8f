"""Multi-agent reinforcement learning that plans."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lzero_ma.entry import Trainer, load_policy, train

__all__ = ["Trainer", "load_policy", "train"]


def __getattr__(name: str) -> Any:
    # On first use, so that `lzero-ma --help` and a misspelt option do not wait for torch.
    if name in __all__:
        from lzero_ma import entry

        return getattr(entry, name)
    raise AttributeError(f"module 'lzero_ma' has no attribute {name!r}")
