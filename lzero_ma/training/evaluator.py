"""Plays a list of matches on a crew."""

from collections.abc import Callable, Sequence

from lzero_ma.policy.player import Manner
from lzero_ma.training.matches import Episode, Match
from lzero_ma.training.station import PROGRESS, SETUP, Station
from lzero_ma.training.workers import Crew, Job, Supply


def play_matches(
    crew: Crew, matches: Sequence[Match], supply: Callable[[str], Supply], manner: Manner
) -> list[Episode]:
    """`supply` gives the setup, and each player, by name."""
    # The groups do not depend on the crew: torch's results can depend on a batch's size.
    size = 5 if len(matches) <= 40 else 20
    jobs = []
    for first in range(0, len(matches), size):
        group = matches[first : first + size]
        names = {SETUP, *(name for match in group for name in match.seats)}
        supplies = {name: supply(name) for name in names}
        # A lone environment is closed for these, so its episode must be brought back afterwards.
        leaves = {PROGRESS: None} if crew.one_at_a_time else {}
        jobs.append(Job(Station.play, (group, manner), supplies, leaves))
    return [episode for episodes in crew.share(jobs) for episode in episodes]
