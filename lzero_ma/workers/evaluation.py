"""Plays a list of matches on a worker pool."""

from collections.abc import Callable, Sequence

from lzero_ma.algorithms.player import ActMode
from lzero_ma.rollout.matches import Episode, Match
from lzero_ma.workers.pool import Job, Resource, WorkerPool
from lzero_ma.workers.state import PROGRESS, SETUP, WorkerState


def play_matches(
    workers: WorkerPool,
    matches: Sequence[Match],
    resource: Callable[[str], Resource],
    mode: ActMode,
) -> list[Episode]:
    """`resource` gives the setup, and each player, by name."""
    # The groups do not depend on the workers: torch's results can depend on a batch's size.
    size = 5 if len(matches) <= 40 else 20
    jobs = []
    for first in range(0, len(matches), size):
        group = matches[first : first + size]
        names = {SETUP, *(name for match in group for name in match.seats)}
        resources = {name: resource(name) for name in names}
        # A lone environment is closed for these, so its episode must be brought back afterwards.
        leaves = {PROGRESS: None} if workers.one_at_a_time else {}
        jobs.append(Job(WorkerState.play, (group, mode), resources, leaves))
    return [episode for episodes in workers.share(jobs) for episode in episodes]
