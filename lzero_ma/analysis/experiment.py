"""One whole run, from a checked setup to its policy and its pictures."""

import logging
from contextlib import closing
from pathlib import Path

from lzero_ma.analysis.evaluation import film
from lzero_ma.analysis.league_plots import draw_league
from lzero_ma.analysis.video import check_video_path
from lzero_ma.errors import InputError, RunError
from lzero_ma.league.runs import open_run
from lzero_ma.policy.snapshot import Snapshot
from lzero_ma.training.running import run_to_end
from lzero_ma.training.setup import Setup
from lzero_ma.training.signals import deferred_signals

log = logging.getLogger("lzero_ma")


def run_experiment(setup: Setup, folder: Path, max_updates: int | None = None) -> Snapshot:
    if setup.config.log.video:
        check_video_path(folder / f"video.{setup.config.log.video}")
    with deferred_signals() as stop, closing(open_run(setup, folder)) as run:
        run_to_end(run, stop, max_updates)
        draw_league(run.metrics.rows, folder)
    record_run(setup, folder)
    return Snapshot.load(folder, setup.model_class)


def record_run(setup: Setup, folder: Path) -> None:
    """Makes the video that `log.video` asks for. A failure costs the run nothing but that."""
    if setup.config.log.video:
        try:
            film(
                Snapshot.load(folder, setup.model_class),
                setup,
                folder / f"video.{setup.config.log.video}",
            )
        except (InputError, RunError) as error:
            log.warning("the run is saved, but has no video: %s", error)
