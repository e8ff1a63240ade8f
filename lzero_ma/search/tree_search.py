"""A batch of searches: wholly in compiled code, or with a torch model called once for each wave."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lzero_ma import ctree
from lzero_ma.envs.actions import Slot


class Prediction(NamedTuple):
    state: Tensor  # [N, state size] the latent state, then the value prefix's memory if any
    value: Tensor  # [N]; where several seats take turns [N, seats], and rewards likewise
    policy: Tensor  # [N, 2, E] means before the squash, or logits; then stds


class Transition(NamedTuple):
    reward: Tensor  # [N]
    discount: Tensor  # [N] the discount factor times the chance that the episode goes on
    prediction: Prediction
    mover: Tensor | None = None  # [N] the seat whose turn it then is


RecurrentFunction = Callable[[Tensor, Tensor], Transition]
_MAX_CALLBACK_BYTES = 2**28  # of states and policies in one forest; more roots take turns


class Roots(NamedTuple):
    slot: np.ndarray  # [B] the slot that each root decides
    present: np.ndarray  # [B, E] entries that are not padding
    legal: np.ndarray  # [B, E] entries allowed at the root
    seed: np.ndarray  # [B] uint64
    mover: np.ndarray  # [B] its seat among those that take turns in the tree


class SearchResult(NamedTuple):
    action: np.ndarray  # [B, D] numbers in [-1, 1], or categories
    target: np.ndarray  # [B, 2, W] the improved policy: mean and variance, or probabilities
    value: np.ndarray  # [B], or [B, seats]
    gain: np.ndarray  # [B] predicted value of the chosen action, less the bare policy's


class SearchSettings(NamedTuple):
    rule: str
    values: Mapping[str, float]  # ctree/src/tree/settings.cpp and the rule declare them


class TreeSearch:
    """Keeps the trees' memory between searches."""

    def __init__(self, slots: Sequence[Slot], settings: SearchSettings, threads: int = 1) -> None:
        self._slots, self.settings, self._threads = slots, settings, threads
        self._searcher: ctree.Searcher | None = None
        self._forest: ctree.Forest | None = None
        self._capacity, self._nodes = 0, int(settings.values["simulations"]) + 1

    def run_compiled(
        self, network: ctree.Network, latent: np.ndarray, roots: Roots
    ) -> SearchResult:
        if self._searcher is None:
            self._searcher = ctree.Searcher(self._slots, *self.settings, self._threads)
        return SearchResult(*self._searcher.search(network, latent, *roots))

    def describe(self) -> np.ndarray:
        """The tree of the last search, which had one root; see `Forest.describe`."""
        ran = self._searcher or self._forest
        assert ran is not None
        return ran.describe(0)

    def run(self, root: Prediction, recurrent: RecurrentFunction, roots: Roots) -> SearchResult:
        node_bytes = 4 * (root.state.shape[1] + root.policy[0].numel())
        node_bytes += 20 * int(self.settings.values["candidates"])
        block = max(1, _MAX_CALLBACK_BYTES // (node_bytes * self._nodes))
        results = [
            self._run_block(
                Prediction(*(part[first : first + block] for part in root)),
                recurrent,
                Roots(*(part[first : first + block] for part in roots)),
            )
            for first in range(0, len(roots.seed), block)
        ]
        return SearchResult(*map(np.concatenate, zip(*results, strict=True)))

    def _run_block(
        self, root: Prediction, recurrent: RecurrentFunction, roots: Roots
    ) -> SearchResult:
        count, nodes = len(roots.seed), self._nodes
        if self._forest is None or count > self._capacity:
            self._forest, self._capacity = ctree.Forest(self._slots, *self.settings, count), count
        forest = self._forest
        forest.reset(root.policy.cpu().numpy(), root.value.cpu().numpy(), *roots)
        # States stay on the model's device; a wave costs one copy there and one back.
        states = root.state.new_empty(count * nodes, root.state.shape[1])
        states[::nodes] = root.state
        while len((wave := forest.next_wave())[0]):
            parents, leaves, actions = wave
            packed = np.column_stack([parents, leaves, actions.view(np.int32)])
            sent = torch.from_numpy(packed).to(states.device)
            step = recurrent(states.index_select(0, sent[:, 0]), sent[:, 2:].view(torch.float32))
            state, value, policy = step.prediction
            states.index_copy_(0, sent[:, 1].long(), state)
            mover = torch.zeros_like(step.discount) if step.mover is None else step.mover
            back = torch.column_stack([step.discount, mover, step.reward, value, policy.flatten(1)])
            seats = value[0].numel()
            firsts, reward, values, policies = np.split(
                back.cpu().numpy(), [2, 2 + seats, 2 + 2 * seats], 1
            )
            reward, values = reward.reshape(value.shape), values.reshape(value.shape)
            forest.backup(
                reward, firsts[:, 0], values, policies.reshape(policy.shape), firsts[:, 1]
            )
        return SearchResult(*forest.summarise())
