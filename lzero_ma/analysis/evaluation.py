"""`lzero-ma eval`: plays a stored policy."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace as with_fields
from pathlib import Path
from typing import Any

from lzero_ma.algorithms.player import ActMode
from lzero_ma.analysis.video import check_video_path, record_video
from lzero_ma.config.resolve import replace
from lzero_ma.errors import InputError, RunError
from lzero_ma.files import refuse_existing
from lzero_ma.league.runs import matchmaker_for
from lzero_ma.league.seating import Seating
from lzero_ma.league.trajectories import record_trajectories
from lzero_ma.rollout.matches import LEARNER
from lzero_ma.rollout.setup import Setup, one_thread
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.storage.stored import check_harmless
from lzero_ma.workers.evaluation import play_matches
from lzero_ma.workers.pool import Resource, WorkerPool
from lzero_ma.workers.state import SETUP


def for_evaluation(
    setup: Setup, path: Path, episodes: int | None, seed: int | None, others: str | None = None
) -> Setup:
    """By default, the seeds follow those that picked the policy, which would flatter it."""
    config = setup.config
    seed = config.eval.seeds.stop % 10**9 if seed is None else seed
    changes: dict[str, Any] = {"eval.episodes": episodes, "eval.seed": seed}
    if others is None:
        opponents = config.league.evaluate_against if config.league.opponents else ()
        for name in (*opponents, *config.partners.players):
            if not Path(name).exists():
                check_harmless(name, path, "--others")
    elif config.league.opponents and others != "self":
        changes["league.evaluate_against"] = [others]
    else:
        config = replace(config, {"league.opponents": None})
        changes["partners.players"] = [] if others == "self" else [others]
    changes = {key: value for key, value in changes.items() if value is not None}
    return with_fields(setup, config=replace(config, changes))


def evaluate(
    snapshot: Snapshot,
    setup: Setup,
    search: bool | None = None,
    video: Path | None = None,
    record: Path | None = None,
) -> dict[str, Any]:
    if video:
        check_video_path(video)
        refuse_existing(video, "--video")
    if record:
        refuse_existing(record, "--record")
    matchmaker = matchmaker_for(setup)
    resource, matches, mode = (
        _resources(snapshot, matchmaker),
        matchmaker.evaluation_matches(),
        ActMode(search=search),
    )
    with closing(WorkerPool([], one_at_a_time=setup.one_env_at_a_time)) as workers, one_thread():
        if record:
            played = record_trajectories(record, matches, resource, mode)
        else:
            played = play_matches(workers, matches, resource, mode)
    if video:
        record_video(video, matches[0], resource, mode)
    return matchmaker.summarise(played) | {"returns": [episode.return_of() for episode in played]}


def record_run(setup: Setup, folder: Path) -> None:
    """Makes the video that `log.video` asks for. A failure costs the run nothing but that."""
    if setup.config.log.video:
        try:
            matchmaker, path = matchmaker_for(setup), folder / f"video.{setup.config.log.video}"
            resource = _resources(Snapshot.load(folder, setup.model_class), matchmaker)
            record_video(path, matchmaker.evaluation_matches()[0], resource, ActMode())
        except (InputError, RunError) as error:
            logging.getLogger("lzero_ma").warning("the run is saved, but has no video: %s", error)


def _resources(snapshot: Snapshot, matchmaker: Seating) -> Callable[[str], Resource]:
    snapshot.build()  # a policy that cannot be built fails here, with its cause
    found: dict[str, Any] = {SETUP: matchmaker.setup, LEARNER: snapshot.weights}
    for name in matchmaker.evaluation_players():
        try:
            found[name] = found.get(name) or matchmaker.roster.find(name)
        except InputError as error:
            raise InputError(f"{error}. --others names who fills the other seats") from None
    return lambda name: Resource(0, lambda: found[name])
