"""A slow tree, one object for each node, written from the rules in docs/algorithm.md."""

import itertools
import math
from dataclasses import dataclass, field
from functools import reduce
from statistics import NormalDist

import numpy as np

from lzero_ma.ctree import search_rules
from lzero_ma.search.tree_search import SearchSettings

MASK = 2**64 - 1
EDGES, TEAMMATES, CHOICE, FIRST_EDGE = range(4)
LIMIT = 2.5


def mix(x):
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB & MASK
    return x ^ (x >> 31)


@dataclass
class Settings:
    halving: bool = True
    candidates: int = 8
    simulations: int = 16
    temperature: float = 0
    min_value_range: float = 0
    seats: int = 1
    optimism: float = 0
    spread: float = 1
    jitter: float = 0
    sharpness: float = 5
    prior_weight: float = 1
    root_noise_weight: float = 0
    root_dirichlet_alpha: float = 0.3
    pb_c_init: float = 1.25
    pb_c_base: float = 19652

    def compiled(self):
        rule = "halving" if self.halving else "puct"
        others = {one[0] for name, own in search_rules().items() if name != rule for one in own}
        values = {name: value for name, value in vars(self).items() if name not in others}
        del values["halving"]
        return SearchSettings(rule, values | {"explore": 1})


class Stream:
    def __init__(self, seed, node, purpose):
        self.state = mix((mix(seed) + (node << 32) + purpose) & MASK)

    def uniform(self):
        self.state = (self.state + 0x9E3779B97F4A7C15) & MASK
        return ((mix(self.state) >> 12) + 0.5) / 2**52

    def normal(self):
        return float(np.float32(NormalDist().inv_cdf((int(self.uniform() * 4096) + 0.5) / 4096)))

    def gumbel(self):
        return -math.log(-math.log(self.uniform()))

    def gamma(self, shape):
        boost, d = self.uniform() ** (1 / shape), shape + 2 / 3
        while True:
            x = self.normal()
            v = (1 + x / math.sqrt(9 * d)) ** 3
            if v > 0 and math.log(self.uniform()) < x * x / 2 + d * (1 - v + math.log(v)):
                return d * v * boost

    def pick(self, weights):
        return int(np.searchsorted(np.cumsum(weights), self.uniform() * sum(weights), "right"))


def softmax(logits):
    weights = np.exp(np.asarray(logits, float) - np.max(logits))
    return weights / weights.sum()


def squash(raw):
    """By Lambert's continued fraction for tanh, as the core has it."""

    def tanh(x):
        return x / reduce(lambda rest, odd: odd + x * x / rest, (11, 9, 7, 5, 3, 1), 13)

    return tanh(raw) / tanh(LIMIT)


@dataclass
class Edge:
    action: object  # raw numbers, or a tuple of categories
    prior: float
    log_prior: float = 0.0
    noise: float = 0.0
    child: "Node | None" = None


@dataclass
class Node:
    number: int
    parent: "Node | None"
    state: np.ndarray
    policy: np.ndarray
    mover: int
    reward: np.ndarray = 0.0  # for each seat, as are the returns and the value
    discount: float = 1.0
    returns: list = field(default_factory=list)
    value: np.ndarray = 0.0
    edges: list | None = None

    @property
    def weight(self):
        return self.parent.weight * self.parent.discount if self.parent else 1

    @property
    def qs(self):
        return self.reward + self.discount * self.value

    @property
    def q(self):
        return self.qs[self.parent.mover]

    @property
    def own_returns(self):
        return [one[self.mover] for one in self.returns]


class Tree:
    def __init__(self, slots, settings, model, state, slot, present, legal, seed):
        self.slots, self.s, self.model, self.seed = slots, settings, model, int(seed)
        self.own, self.present, self.legal = slot, present, legal & present
        ends = np.cumsum([0, *(slot.width for slot in slots)])
        self.spans = [slice(a, b) for a, b in itertools.pairwise(ends)]
        value, policy, mover = model.predict(state)
        self.root = Node(0, None, state, policy, mover, returns=[value.astype(float)])
        self.nodes, self.seen = [self.root], [value.astype(float)]
        self.root.edges = self.edges_of(self.root)
        self.weights, self.chosen = self.halve() if settings.halving else self.run_puct()

    def factor_probabilities(self, node, slot, allowed, weight=1.0):
        cuts = np.cumsum(self.slots[slot].factors)[:-1]
        span = self.spans[slot]
        logits = np.where(allowed[span], weight * node.policy[0, span].astype(float), -np.inf)
        return [softmax(part) for part in np.split(logits, cuts)]

    def draw(self, node, span, spread, stream):
        raw = np.zeros(span.stop - span.start)
        for i, (mean, std) in enumerate(node.policy[:, span].T.astype(float)):
            if self.present[span][i]:
                raw[i] = mean + (spread * std * stream.normal() if spread else 0)
        return np.clip(raw, -LIMIT, LIMIT)

    def edges_of(self, node):
        s, at_root = self.s, node is self.root
        stream = Stream(self.seed, node.number, EDGES)
        discrete = bool(self.slots[self.own].factors)
        if discrete:
            edges = self.discrete_edges(node, stream)
        else:
            count = s.candidates if at_root or not s.halving else 1
            edges = []
            for k in range(count):
                wide = k > 1 and k >= s.candidates / 2
                spread = (2 * s.spread if wide else s.spread) if k else s.jitter
                own = Stream(self.seed, node.number, FIRST_EDGE + k)
                raw = self.draw(node, self.spans[self.own], spread if s.halving else 1, own)
                noisy = at_root and s.halving and s.temperature
                edges.append(Edge(raw, 1 / count, noise=stream.gumbel() if noisy else 0))
        if s.halving:
            return edges
        if at_root and s.root_noise_weight:
            noise = np.array([stream.gamma(s.root_dirichlet_alpha) for _ in edges])
            for edge, share in zip(edges, noise / noise.sum(), strict=True):
                edge.prior += s.root_noise_weight * (share - edge.prior)
        if discrete:
            return sorted(edges, key=lambda edge: -edge.prior)
        priors = sorted((edge.prior for edge in edges), reverse=True)
        return [Edge(edge.action, prior) for edge, prior in zip(edges, priors, strict=True)]

    def discrete_edges(self, node, stream):
        s, at_root = self.s, node is self.root
        weight = s.prior_weight if at_root and s.halving else 1
        factors = self.factor_probabilities(
            node, self.own, self.legal if at_root else self.present, weight
        )
        sampled = (at_root and s.temperature > 0) or not s.halving
        edges = []
        for action in itertools.product(*(np.flatnonzero(factor) for factor in factors)):
            chance = math.prod(factor[a] for factor, a in zip(factors, action, strict=True))
            edges.append(Edge(action, chance, math.log(chance), stream.gumbel() if sampled else 0))
        edges = sorted(edges, key=lambda edge: -edge.log_prior - edge.noise)[: s.candidates]
        total = sum(edge.prior for edge in edges)
        return [Edge(e.action, e.prior / total, e.log_prior, e.noise) for e in edges]

    def joint_action(self, node, edge):
        stream, parts = Stream(self.seed, node.number, TEAMMATES), []
        for index, (slot, span) in enumerate(zip(self.slots, self.spans, strict=True)):
            own = index == self.own
            if slot.factors:
                factors = self.factor_probabilities(node, index, self.present)
                picks = edge.action if own else [stream.pick(factor) for factor in factors]
                parts += [
                    np.eye(size)[pick] for size, pick in zip(slot.factors, picks, strict=True)
                ]
            else:
                parts.append(
                    squash(edge.action if own else self.draw(node, span, self.s.jitter, stream))
                )
        return np.concatenate(parts).astype(np.float32)

    def descend(self, edge, rule):
        node = self.root
        while edge.child is not None:
            node = edge.child
            node.edges = node.edges or self.edges_of(node)
            edge = rule(node)
        return node, edge

    def expand(self, node, edge):
        state, reward, discount = self.model.step(node.state, self.joint_action(node, edge))
        value, policy, mover = self.model.predict(state)
        leaf = edge.child = Node(
            len(self.nodes), node, state, policy, mover, reward.astype(float), float(discount)
        )
        self.nodes.append(leaf)
        outcome = value.astype(float)
        while leaf is not None:
            leaf.returns.append(outcome)
            leaf.value = np.mean(leaf.returns, 0)
            if children := [edge.child for edge in leaf.edges or () if edge.child]:
                best = max(children, key=lambda child: child.q)
                leaf.value += self.s.optimism * (best.qs - leaf.value)
            if leaf.weight >= 0.1:
                self.seen.append(leaf.qs)
            outcome, leaf = leaf.reward + leaf.discount * outcome, leaf.parent

    def sharpness(self, node):
        return self.s.sharpness * (1 + (len(node.returns) - 1) / 50)

    def normalised(self, value, among):
        return (value - min(among)) / max(np.ptp(among), self.s.min_value_range, 1e-12)

    def edge_value(self, node, edge):
        returns, seen = node.own_returns, [one[node.mover] for one in self.seen]
        returns = returns if self.s.halving else returns[1:] or returns
        value = edge.child.q if edge.child else np.mean(returns)
        return self.normalised(np.clip(value, min(seen), max(seen)), seen)

    def puct(self, node):
        visits, s = len(node.returns), self.s
        factor = math.sqrt(visits) * (
            s.pb_c_init + math.log((visits + s.pb_c_base + 1) / s.pb_c_base)
        )
        return max(
            node.edges,
            key=lambda e: self.edge_value(node, e) + factor * e.prior / (1 + visits_of(e)),
        )

    def run_puct(self):
        for _ in range(self.s.simulations):
            self.expand(*self.descend(self.puct(self.root), self.puct))
        tried = [edge for edge in self.root.edges if edge.child]
        weights = np.array([visits_of(edge) for edge in tried]) / self.s.simulations
        self.value = np.mean(self.root.own_returns)
        if self.s.temperature == 0:
            return weights, max(tried, key=lambda edge: (visits_of(edge), edge.child.q))
        return weights, tried[
            Stream(self.seed, 0, CHOICE).pick(weights ** (1 / self.s.temperature))
        ]

    def improved(self, node):
        logits = [
            math.log(e.prior) + self.sharpness(node) * self.edge_value(node, e) for e in node.edges
        ]
        lag = softmax(logits) - np.array([visits_of(e) for e in node.edges]) / len(node.returns)
        return node.edges[int(lag.argmax())]

    def halve(self):
        s = self.s
        edges = self.root.edges[: s.simulations]
        alive, q = list(range(len(edges))), np.zeros(len(edges))
        phases = max(1, math.ceil(math.log2(len(edges))))
        while len(self.nodes) <= s.simulations:
            for _ in range(max(1, s.simulations // (phases * len(alive)))):
                if (left := s.simulations + 1 - len(self.nodes)) == 0:
                    break
                alive = alive[:left]
                for node, edge in [self.descend(edges[k], self.improved) for k in alive]:
                    self.expand(node, edge)
                fresh = np.array([edges[k].child.q for k in alive])
                q += np.mean(fresh - q[alive])
                q[alive] = fresh
                sharpness, prior = (
                    self.sharpness(edges[alive[0]].child),
                    np.array([e.log_prior for e in edges]),
                )
                doubt = min(1, 3 * s.min_value_range / max(np.ptp(q), s.min_value_range, 1e-12))
                doubt = doubt if len(self.slots[self.own].factors) > 1 else 1
                prior = prior.clip(prior.max() - sharpness * doubt) if doubt < 1 else prior
                score = prior + sharpness * self.normalised(q, q)
                alive.sort(key=lambda k: (-score[k] - s.temperature * edges[k].noise, k))
            alive = alive[: max(2, math.ceil(len(alive) / 2))]
        weights = (1 + doubt) / 2 * softmax(score)
        weights[score.argmax()] += (1 - doubt) / 2
        self.value = weights @ q
        return weights, edges[alive[0]]

    def values(self):
        values = self.weights @ [edge.child.qs for edge in self.root.edges if edge.child]
        values[self.root.mover] = self.value
        return values

    def action(self):
        if self.s.halving and not (self.s.temperature or self.slots[self.own].factors):
            return squash(self.target()[0])
        return self.chosen.action if self.slots[self.own].factors else squash(self.chosen.action)

    def target(self):
        """Mean and variance before the squash, or each factor's marginal probabilities."""
        tried = self.root.edges[: len(self.weights)]
        if not self.slots[self.own].factors:
            actions = np.array([edge.action for edge in tried])
            mean = self.weights @ actions
            return np.stack([mean, self.weights @ (actions - mean) ** 2])
        factors = self.factor_probabilities(self.root, self.own, self.legal, self.s.prior_weight)
        priors = np.exp([edge.log_prior for edge in tried])
        for axis, factor in enumerate(factors):
            holds = np.array([edge.action[axis] for edge in tried]) == np.c_[: len(factor)]
            if not self.s.halving:
                factor[:] = holds @ self.weights
                continue
            held = holds.any(1)
            grown = factor[held] * (holds[held] @ self.weights) / (holds[held] @ priors)
            factor[held] = factor[held].sum() * grown / grown.sum()
        marginals = np.concatenate(factors)
        return np.stack([marginals, np.zeros_like(marginals)])


def visits_of(edge):
    return len(edge.child.returns) if edge.child else 0
