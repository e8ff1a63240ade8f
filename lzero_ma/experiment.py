"""One whole run, from a checked setup to its policy and its pictures."""

import logging
from contextlib import closing
from pathlib import Path

from lzero_ma.analysis.evaluation import record_run
from lzero_ma.analysis.league_plots import draw_league
from lzero_ma.analysis.video import check_video_path
from lzero_ma.league.runs import open_run
from lzero_ma.rollout.setup import Setup
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.training.running import run_to_end
from lzero_ma.workers.signals import deferred_signals

log = logging.getLogger("lzero_ma")


def run_experiment(setup: Setup, folder: Path, max_updates: int | None = None) -> Snapshot:
    if setup.config.log.video:
        check_video_path(folder / f"video.{setup.config.log.video}")
    with deferred_signals() as stop, closing(open_run(setup, folder)) as run:
        run_to_end(run, stop, max_updates)
        draw_league(run.log.rows, folder)
    record_run(setup, folder)
    return Snapshot.load(folder, setup.model_class)
