"""A round robin: payoffs and ratings between opponents, or a cross-play table between partners."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from dataclasses import replace as with_fields
from pathlib import Path
from typing import Any

import numpy as np
from openskill.models import BradleyTerryFull

from lzero_ma.algorithms.player import ActMode
from lzero_ma.config.resolve import flatten, replace, resolve, to_flat
from lzero_ma.envs.probe import examine
from lzero_ma.envs.source import EnvLike
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.league.curricula import build_curriculum
from lzero_ma.league.players import Roster, places_in, seatings, why_one_sided
from lzero_ma.rollout.matches import Episode, Match, in_turn
from lzero_ma.rollout.setup import Setup, one_thread, prepare
from lzero_ma.seeding import generator
from lzero_ma.storage.snapshot import POLICY_FILE
from lzero_ma.storage.stored import load_snapshot, setup_for
from lzero_ma.workers.backends import start_workers
from lzero_ma.workers.evaluation import play_matches
from lzero_ma.workers.pool import Resource
from lzero_ma.workers.state import SETUP

MAX_EPISODES = 10**6
_SETTABLE = ("env.kwargs", "env.teams", "env.max_episode_steps", "curriculum.", "workers.")


@dataclass(frozen=True)
class Pairing:
    """`a`'s side of its episodes with `b`."""

    a: str
    b: str
    returns: np.ndarray  # [seeds, episodes]
    other_return: float  # `b`'s mean
    scores: np.ndarray  # [seeds, episodes] 1, 0.5 or 0
    places: np.ndarray  # [episodes] the place that `a` filled

    def summary(self) -> dict[str, Any]:
        metrics: dict[str, Any] = {"a": self.a, "b": self.b, **self._over(slice(None))}
        metrics |= {"seeds": len(self.returns), "other_return_mean": self.other_return}
        return metrics | {"by_seat": [self._over(self.places == n) for n in np.unique(self.places)]}

    def _over(self, episodes: np.ndarray | slice) -> dict[str, Any]:
        results, scores = {"wins": 1, "draws": 0.5, "losses": 0}, self.scores[:, episodes]
        counts = {name: int((scores == score).sum()) for name, score in results.items()}
        return counts | _estimate(self.returns[:, episodes])


def tournament(
    players: Sequence[str],
    episodes: int,
    seed: int = 0,
    env: EnvLike | None = None,
    options: Mapping[str, Any] | None = None,
    model: Any = None,
    search: bool | None = None,
) -> dict[str, Any]:
    """A player may be `NAME=PATH,PATH`: runs of one method, one for each seed."""
    groups = _group(players)
    setup = _setup([name for group in groups.values() for name in group], env, options or {}, model)
    setup = with_fields(
        setup, config=replace(setup.config, {"eval.episodes": episodes, "eval.seed": seed})
    )
    if setup.spec.agent_count == 1:
        raise InputError("a tournament needs several agents; `lzero-ma eval` scores a lone one")
    if cooperative := bool(why_one_sided(setup)):
        setup = with_fields(setup, spec=setup.spec.as_one_team())
    pairs = list(
        (itertools.combinations_with_replacement if cooperative else itertools.combinations)(
            groups, 2
        )
    )
    if not pairs:
        raise InputError("a tournament needs at least two players")
    if len(pairs) * max(map(len, groups.values())) * episodes > MAX_EPISODES:
        raise InputError(f"a tournament may have at most {MAX_EPISODES:,} episodes in all")
    pairings = _play(setup, groups, pairs, ActMode(search=search))
    result = {
        "cooperative": cooperative,
        "players": list(groups),
        "matches": [p.summary() for p in pairings],
    }
    return result if cooperative else result | {"ratings": _ratings(list(groups), pairings, seed)}


def _play(
    setup: Setup, groups: dict[str, list[str]], pairs: list[tuple[str, str]], mode: ActMode
) -> list[Pairing]:
    roster, curriculum, config = Roster(setup), build_curriculum(setup.config), setup.config.eval
    found = {name: roster.find(name) for group in groups.values() for name in group}
    # Numbered, so that no player's name can be taken for the setup or the learner.
    keys = {name: str(number) for number, name in enumerate(found)}
    sources: dict[str, Any] = {SETUP: setup} | {keys[name]: found[name] for name in found}
    places = places_in(setup.spec)
    place = np.arange(config.episodes) % len(places)
    matches, task = [], curriculum.evaluation_task if curriculum else None
    for a, b in pairs:
        for first, second in _by_seed(a, b, groups):
            lineups = seatings(keys[first], keys[second], places, setup.spec.agent_count)
            matches += in_turn(lineups, config.seeds, task)
    with closing(start_workers(setup)) as workers, one_thread():
        played = iter(
            play_matches(workers, matches, lambda key: Resource(0, lambda: sources[key]), mode)
        )
    pairings = []
    for a, b in pairs:
        seeds = [
            [_result(next(played), places[n], len(setup.spec.teams) > 1) for n in place.tolist()]
            for _ in _by_seed(a, b, groups)
        ]
        returns, others, scores = np.moveaxis(np.array(seeds), 2, 0)
        pairings.append(Pairing(a, b, returns, float(others.mean()), scores, place))
    return pairings


def _result(episode: Episode, seats: Sequence[int], opposed: bool) -> tuple[float, ...]:
    """The return of `seats`, the others', and the score of `seats`. Partners get their mean."""
    if not opposed:
        return *[float(episode.returns.mean())] * 2, 0.5
    sides = tuple("a" if seat in seats else "b" for seat in range(len(episode.returns)))
    seen = with_fields(episode, match=Match(episode.match.seed, sides))
    return seen.return_of("a"), seen.return_of("b"), seen.score_of("a")


def _by_seed(a: str, b: str, groups: dict[str, list[str]]) -> list[tuple[str, str]]:
    first, second = groups[a], groups[b]
    if len(first) == len(second):
        return list(zip(first, second, strict=True))
    return list(itertools.product(first, second))


def _estimate(returns: np.ndarray) -> dict[str, float | None]:
    """The standard error is over seeds if there are several, and otherwise over episodes."""
    samples = returns[0] if len(returns) == 1 else returns.mean(1)
    error = float(samples.std(ddof=1) / len(samples) ** 0.5) if len(samples) > 1 else None
    return {"return_mean": float(samples.mean()), "return_se": error}


def _ratings(players: list[str], pairings: list[Pairing], seed: int) -> dict[str, dict[str, float]]:
    """OpenSkill's Bradley-Terry model. It learns game by game, so the games are shuffled."""
    model = BradleyTerryFull(tau=0.0)
    ratings = {name: model.rating() for name in players}
    games = [(p.a, p.b, float(score)) for p in pairings for score in p.scores.flat]
    for number in generator(seed, "ratings").permutation(len(games)):
        a, b, score = games[number]
        (ratings[a],), (ratings[b],) = model.rate(
            [[ratings[a]], [ratings[b]]], ranks=[int(score < 0.5), int(score > 0.5)]
        )
    return {name: {"mu": rating.mu, "sigma": rating.sigma} for name, rating in ratings.items()}


def _group(players: Sequence[str]) -> dict[str, list[str]]:
    """A folder of policy files that is not a run stands for each of them."""
    named: list[tuple[str, list[str]]] = []
    for player in players:
        path = Path(player)
        files = (
            sorted(path.glob("*.safetensors"))
            if player and not (path / POLICY_FILE).exists()
            else []
        )
        if files:
            named += [(str(file), [str(file)]) for file in files]
        elif "=" in player and not path.exists():
            name, _, members = player.partition("=")
            named.append((name, members.split(",")))
        else:
            named.append((player, [player]))
    groups: dict[str, list[str]] = {}
    for name, group in named:  # a player may meet itself
        labels = itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2)))
        groups[next(label for label in labels if label not in groups)] = group
    return groups


def _setup(names: list[str], env: EnvLike | None, options: Mapping[str, Any], model: Any) -> Setup:
    """The environment, arguments and tasks of the first policy, unless told otherwise."""
    options = flatten(options)
    if others := [key for key in options if not key.startswith(_SETTABLE)]:
        raise InputError(f"a tournament can set {', '.join(_SETTABLE)}; not {others[0]}")
    paths = [
        Path(name)
        for name in names
        if name.endswith(".safetensors") or (Path(name) / POLICY_FILE).exists()
    ]
    if not paths:
        if env is None:
            raise InputError(
                f"none of {', '.join(names)} is a run or a policy file, so --env is needed"
            )
        setup = prepare(env, {"device": "cpu"}, options)
    else:
        snapshots = [load_snapshot(path) for path in paths]
        first = max(range(len(paths)), key=lambda n: snapshots[n].spec.state_size > 0)
        kwargs = resolve(
            {k: v for k, v in options.items() if k.startswith("env.kwargs")}
        ).env.kwargs
        setup = setup_for(snapshots[first], paths[first], env, kwargs)
        if model is not None:
            custom = [
                p
                for p, s in zip(paths, snapshots, strict=True)
                if s.config.policy.model.custom_class
            ]
            setup = with_fields(
                setup, model_class=load_snapshot((custom or paths)[0], model).model_class
            )
        # Where a run's workers were is no reason to send a tournament there.
        usual = {
            key: value for key, value in to_flat(resolve()).items() if key.startswith("workers.")
        }
        given = {key: value for key, value in options.items() if not key.startswith("env.kwargs")}
        setup = with_fields(setup, config=replace(setup.config, usual, given))
    league = with_fields(setup.config.league, opponents="self")
    spec, traits = examine(setup.source, with_fields(setup.config, league=league))
    images = {"max_last_channels": setup.spec.max_last_channels}
    return with_fields(setup, spec=EnvSpec.from_json(spec.to_json() | images), traits=traits)
