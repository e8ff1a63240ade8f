"""The options that fill the other seats and choose the tasks."""

from dataclasses import dataclass
from typing import Any

from lzero_ma.config.option import SET, Condition, option


def _rules(*names: str) -> Condition:
    return {"league.opponents": names}


_POOLED = _rules("fsp", "pfsp", "ladder", "best")
_REPLAY: Condition = {"curriculum.type": ("level_replay",)}
_STAGED: Condition = {"curriculum.type": ("staged",)}
_PARTNERS: Condition = {"partners.players": SET}
_POPULATION: Condition = {"population.size": SET}


@dataclass(frozen=True)
class LeagueConfig:
    opponents: str | None = option(
        None, "The rule that picks opponents.", choices=("self", "fsp", "pfsp", "ladder", "best")
    )
    scripted: tuple[str, ...] | None = option(
        None,
        "Players that are in the pool from the start, or the ladder's first rungs. None: no "
        "others, but `noop` and `random` for the ladder.",
        when=_rules("fsp", "pfsp", "ladder"),
    )
    evaluate_against: tuple[str, ...] = option(
        ("random",), "Players that evaluation meets, in turn.", when={"league.opponents": SET}
    )
    every_env_steps: int = option(
        10_000,
        "Env steps between snapshots, or between tries for promotion.",
        1,
        10**12,
        when=_POOLED,
    )
    pool_size: int = option(30, "Snapshots that the pool keeps.", 3, 1000, when=_POOLED)
    win_threshold: float = option(
        0.8, "Share of wins over the newest rung that adds the next.", 0, 1, when=_rules("ladder")
    )
    score_threshold: float = option(
        0.5,
        "Mean return against the best team that makes the next generation.",
        -1e300,
        1e300,
        when=_rules("best"),
    )
    stop_pool_size: int | None = option(
        None,
        "Training ends once this many opponents have joined.",
        2,
        10**6,
        when=_POOLED,
        free=True,
    )


@dataclass(frozen=True)
class CurriculumConfig:
    type: str | None = option(
        None,
        "Domain randomisation, prioritised level replay, or rising difficulty.",
        choices=("random", "level_replay", "staged"),
    )
    tasks: dict[str, Any] = option(
        {},
        'For each argument of the environment, a list of values or `{"low": a, "high": b}`. '
        "Two whole numbers give whole numbers. Stages follow the lists, or cross the "
        "ranges in five steps.",
        when={"curriculum.type": SET},
    )
    levels: int = option(200, "Levels drawn from the tasks, once.", 1, 100_000, when=_REPLAY)
    metric: str = option(
        "return",
        "What must pass the threshold, as a mean over training episodes.",
        choices=("return", "episode_length", "win_rate"),
        when=_STAGED,
    )
    threshold: float | None = option(None, "Needed for stages.", -1e300, 1e300, when=_STAGED)
    window: int = option(50, "Episodes in that mean.", 1, 100_000, when=_STAGED)


@dataclass(frozen=True)
class PartnersConfig:
    players: tuple[str, ...] = option(
        (), "Fixed partners, drawn evenly. The learner takes one seat and the partner the rest."
    )
    self_play_start: float = option(
        0.0, "Share of self-play episodes at first.", 0, 1, when=_PARTNERS
    )
    self_play_end: float = option(0.0, "That share in the end.", 0, 1, when=_PARTNERS)
    self_play_env_steps: int = option(
        100_000, "Env steps from the one to the other.", 1, 10**12, when=_PARTNERS
    )


@dataclass(frozen=True)
class PopulationConfig:
    size: int | None = option(None, "Members; each trains for `max_env_step`.", 2, 256)
    round_env_steps: int = option(
        20_000, "Env steps of each member between selections.", 1, 10**12, when=_POPULATION
    )
    cross_play: bool | None = option(
        None,
        "Members train and are scored with each other as frozen partners. None: if there are "
        "several agents that are not one body.",
        when=_POPULATION,
    )
    mutate: tuple[str, ...] = option(
        ("policy.learning_rate",), "Options that are multiplied by 0.5 to 2.", when=_POPULATION
    )
