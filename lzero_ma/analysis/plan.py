"""One search's tree, as `team.plan` returns it."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.algorithms.base import TreeNode
from lzero_ma.analysis.figures import panels

_LABELLED = 24  # of the root's actions; more would overlap


class Plan:
    """`actions`, `q`, `visits` and `prior` have an entry for each action tried at the root."""

    def __init__(self, nodes: list[TreeNode]) -> None:
        self._nodes = nodes
        self._children: list[list[int]] = [[] for _ in nodes]
        for number, node in enumerate(nodes[1:], 1):
            self._children[node.parent].append(number)
        tried = [nodes[number] for number in self._children[0]]
        self.actions = [node.action for node in tried]
        self.q = np.array([node.q for node in tried])
        self.visits = np.array([node.visits for node in tried])
        self.prior = np.array([node.prior for node in tried])
        self.value = nodes[0].q
        self._line = [0]
        while children := self._children[self._line[-1]]:
            self._line.append(max(children, key=lambda n: (nodes[n].chosen, nodes[n].visits)))
        self.best_line = [nodes[number].action for number in self._line[1:]]

    def plot(self, path: str | os.PathLike[str]) -> None:
        """The tree from left to right, with its best line in red."""
        nodes, leaves = self._nodes, np.zeros(len(self._nodes))
        for number in reversed(range(len(nodes))):
            leaves[number] = max(1, leaves[self._children[number]].sum())
        depth, top = np.zeros((2, len(nodes)))
        for number, children in enumerate(self._children):
            depth[children] = depth[number] + 1
            top[children] = top[number] + leaves[children].cumsum() - leaves[children]
        height = top + leaves / 2
        with panels(1, Path(path), size=(8, 5)) as (axes,):
            for number, node in enumerate(nodes[1:], 1):
                ends, colour = [node.parent, number], "C3" if number in self._line else "0.75"
                width = 0.5 + 5 * node.visits / nodes[0].visits
                axes.plot(depth[ends], height[ends], color=colour, lw=width, zorder=1)
            dots = axes.scatter(depth, height, 30, [node.q for node in nodes], zorder=2)
            axes.figure.colorbar(dots, label="value of the action (q)")
            labelled = sorted(self._children[0], key=lambda n: -nodes[n].visits)[:_LABELLED]
            labels = [f"{_text(nodes[n].action)}  n={nodes[n].visits}" for n in labelled]
            axes.set_yticks(height[labelled], labels, fontsize=8, parse_math=False)
            axes.locator_params("x", integer=True)
            axes.set(xlabel="steps ahead", title=f"value {self.value:.4g}", ylim=(leaves[0], 0))


def _text(action: Any) -> str:
    parts = action.values() if isinstance(action, dict) else [action]
    return " | ".join(np.array2string(np.asarray(p), precision=2, threshold=4) for p in parts)[:60]
