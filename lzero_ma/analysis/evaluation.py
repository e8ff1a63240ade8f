"""`lzero-ma eval`: plays a stored policy."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from lzero_ma.analysis.video import check_video_path, record_video
from lzero_ma.config.resolve import replace
from lzero_ma.envs.source import EnvLike
from lzero_ma.policy.player import Manner
from lzero_ma.policy.snapshot import Snapshot
from lzero_ma.training.evaluator import play_matches, summarise
from lzero_ma.training.matches import LEARNER, Match
from lzero_ma.training.setup import Setup, one_thread
from lzero_ma.training.station import SETUP
from lzero_ma.training.stored import load_snapshot, setup_for
from lzero_ma.training.workers import Crew, Supply


def evaluate(
    path: Path,
    env: EnvLike | None = None,
    kwargs: Mapping[str, Any] | None = None,
    model: Any = None,
    episodes: int | None = None,
    seed: int | None = None,
    search: bool | None = None,
    video: Path | None = None,
) -> dict[str, Any]:
    """By default it repeats the run's own evaluation: the same episodes, with the same result."""
    if video:
        check_video_path(video)
    snapshot = load_snapshot(path, model)
    setup = setup_for(snapshot, path, env, kwargs)
    return evaluate_snapshot(snapshot, setup, episodes, seed, search, video)


def evaluate_snapshot(
    snapshot: Snapshot,
    setup: Setup,
    episodes: int | None = None,
    seed: int | None = None,
    search: bool | None = None,
    video: Path | None = None,
) -> dict[str, Any]:
    changes = {"eval.episodes": episodes, "eval.seed": seed}
    config = replace(setup.config, {k: v for k, v in changes.items() if v is not None}).eval
    snapshot.build()  # a policy that cannot be built fails here, with its cause

    def supply(name: str) -> Supply:
        return Supply(0, lambda: setup if name == SETUP else snapshot.weights)

    seats, manner = (LEARNER,) * setup.spec.agent_count, Manner(search=search)
    matches = [Match(config.seed + number, seats) for number in range(config.episodes)]
    with closing(Crew([])) as crew, one_thread():
        played = play_matches(crew, matches, supply, manner)
    if video:
        record_video(video, matches[0], supply, manner)
    return summarise(played) | {"returns": [episode.return_of() for episode in played]}
