"""`lzero-ma eval`: plays a stored policy."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace as with_fields
from pathlib import Path
from typing import Any

from lzero_ma.analysis.video import check_video_path, record_video
from lzero_ma.config.resolve import replace
from lzero_ma.errors import InputError
from lzero_ma.files import refuse_existing
from lzero_ma.league.coach import SeatingCoach
from lzero_ma.league.runs import coach_for
from lzero_ma.league.trajectories import record_trajectories
from lzero_ma.policy.player import Manner
from lzero_ma.policy.snapshot import Snapshot
from lzero_ma.training.evaluator import play_matches
from lzero_ma.training.matches import LEARNER
from lzero_ma.training.setup import Setup, one_thread
from lzero_ma.training.station import SETUP
from lzero_ma.training.stored import check_harmless
from lzero_ma.training.workers import Crew, Supply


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
    coach = coach_for(setup)
    supply, matches, manner = (
        _supplies(snapshot, coach),
        coach.evaluation_matches(),
        Manner(search=search),
    )
    with closing(Crew([], one_at_a_time=setup.one_env_at_a_time)) as crew, one_thread():
        if record:
            played = record_trajectories(record, matches, supply, manner)
        else:
            played = play_matches(crew, matches, supply, manner)
    if video:
        record_video(video, matches[0], supply, manner)
    return coach.summarise(played) | {"returns": [episode.return_of() for episode in played]}


def film(snapshot: Snapshot, setup: Setup, video: Path) -> None:
    """The first episode of the evaluation."""
    coach = coach_for(setup)
    record_video(video, coach.evaluation_matches()[0], _supplies(snapshot, coach), Manner())


def _supplies(snapshot: Snapshot, coach: SeatingCoach) -> Callable[[str], Supply]:
    snapshot.build()  # a policy that cannot be built fails here, with its cause
    found: dict[str, Any] = {SETUP: coach.setup, LEARNER: snapshot.weights}
    for name in coach.evaluation_players():
        try:
            found[name] = found.get(name) or coach.roster.find(name)
        except InputError as error:
            raise InputError(f"{error}. --others names who fills the other seats") from None
    return lambda name: Supply(0, lambda: found[name])
