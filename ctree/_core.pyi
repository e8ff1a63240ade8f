"""Types of the compiled module. B roots, N leaves, E encoded entries of the joint action."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

_Array = NDArray[Any]
# action [B, dimensions], target [B, 2, slot width], value [B], gain [B]
_Results = tuple[_Array, _Array, _Array, _Array]

RAW_ACTION_LIMIT: float
MEAN_LIMIT: float
WIDENING: float

class _Slot(Protocol):
    @property
    def width(self) -> int: ...
    @property
    def factors(self) -> Sequence[int]: ...

class Forest:
    """Trees whose leaves the caller evaluates. One thread at a time may use a forest."""

    def __init__(
        self, slots: Sequence[_Slot], rule: str, settings: Mapping[str, float], capacity: int
    ) -> None: ...
    def reset(
        self,
        policy: _Array,  # [B, 2, E] locations and stds
        value: _Array,  # [B]
        slot: _Array,  # [B] the slot that each root decides
        present: _Array,  # [B, E] entries that are not padding
        legal: _Array,  # [B, E] entries allowed at the root
        seed: _Array,  # [B]
        mover: _Array | None = None,  # [B]; with several seats, values and rewards are [B, seats]
    ) -> None: ...
    def next_wave(self) -> tuple[_Array, _Array, _Array]:
        """Parent nodes [N], new nodes [N] and the actions between [N, E]; N is 0 at the end."""
    def backup(
        self,
        reward: _Array,
        discount: _Array,
        value: _Array,
        policy: _Array,
        mover: _Array | None = None,
    ) -> None: ...
    def summarise(self) -> _Results: ...
    def describe(self, root: int) -> _Array:
        """A row for each node, in the order of expansion; forest.hpp names the columns."""

class Mlp:
    def __init__(self, sizes: Sequence[int]) -> None: ...
    def load(self, parameters: _Array) -> None:
        """Packs the weights for a Network that holds this MLP."""
    def forward(self, parameters: _Array, x: _Array, record: bool = False) -> tuple[_Array, _Array]:
        """The output and, if `record`, the tape that `backward` needs."""
    def backward(
        self, parameters: _Array, x: _Array, tape: _Array, y_gradient: _Array, to_input: bool
    ) -> tuple[_Array, _Array | None]:
        """Gradients of the parameters and, if `to_input`, of x."""

class Network:
    def __init__(
        self,
        slots: Sequence[_Slot],
        *,
        dynamics: Mlp,
        value: Mlp,
        policy: Mlp,
        value_bins: Sequence[float],
        reward_bins: Sequence[float],
        discount: float,
        min_std: float,
        max_std: float,
        lstm: Mlp | None = None,
        prefix: Mlp | None = None,
        prefix_horizon: int = 1,
        seats: int = 1,
        twin: Mlp | None = None,
    ) -> None: ...
    def recurrent_inference(self, state: _Array, action: _Array) -> tuple[_Array, ...]:
        """Next state, reward, discount, value, policy and mover, as a search has them."""

class Searcher:
    def __init__(
        self, slots: Sequence[_Slot], rule: str, settings: Mapping[str, float], threads: int = 1
    ) -> None: ...
    def search(
        self,
        network: Network,
        latent: _Array,
        slot: _Array,
        present: _Array,
        legal: _Array,
        seed: _Array,
        mover: _Array | None = None,
    ) -> _Results: ...
    def describe(self, root: int) -> _Array: ...

def search_rules() -> dict[str, list[tuple[str, float, float, float, str]]]:
    """Each rule's own settings: name, default, low, high and meaning."""

# ctree/src/nn/losses.hpp describes the next four. A loss comes first, and then its gradient.
def two_hot_loss(
    logits: _Array, bins: _Array, target: _Array, weight: _Array
) -> tuple[float, _Array, _Array]: ...
def gaussian_loss(
    outputs: _Array, mean: _Array, variance: _Array, weight: _Array, min_std: float, max_std: float
) -> tuple[float, _Array]: ...
def layer_norm(x: _Array) -> tuple[_Array, _Array]: ...
def layer_norm_backward(y: _Array, inverse_std: _Array, y_gradient: _Array) -> _Array: ...
def add_product(c: _Array, a: _Array, b: _Array, kept: float, scale: float) -> None:
    """c = kept * c + scale * a @ b, where c overlaps neither."""

def set_threads(count: int) -> None:
    """That the calling thread's products and searches may use. Results do not depend on it."""

def available_kernels() -> list[str]:
    """The instruction sets that this processor runs, the one in use by default first."""

def use_kernels(name: str) -> None: ...
