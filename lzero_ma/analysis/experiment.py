"""One whole run, from a checked setup to its policy and its pictures."""

import logging
import os
import re
from pathlib import Path

from lzero_ma.analysis.evaluation import evaluate_snapshot
from lzero_ma.analysis.video import check_video_path
from lzero_ma.config.schema import Config
from lzero_ma.errors import InputError, RunError
from lzero_ma.policy.snapshot import Snapshot
from lzero_ma.training.running import deferred_signals, run
from lzero_ma.training.setup import Setup
from lzero_ma.training.trainer import Trainer

log = logging.getLogger("lzero_ma")


def run_experiment(
    setup: Setup, run_dir: str | os.PathLike[str] | None, max_updates: int | None = None
) -> Snapshot:
    folder = Path(default_run_dir(setup.config) if run_dir is None else run_dir).absolute()
    video = folder / f"video.{setup.config.log.video}" if setup.config.log.video else None
    if video:
        check_video_path(video)
    with deferred_signals() as stop:
        trainer = Trainer(setup, folder)
        try:
            run(trainer, stop, max_updates)
        finally:
            trainer.close()
    snapshot = Snapshot.load(folder, setup.model_class)
    if video:
        try:
            evaluate_snapshot(snapshot, setup, episodes=1, video=video)
        except (InputError, RunError) as error:
            log.warning("the run is saved, but has no video: %s", error)
    return snapshot


def default_run_dir(config: Config) -> Path:
    """The same command names the same folder, and so resumes."""
    return Path("runs") / f"{slug(config.env.env_id)}_seed{config.seed}"


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.=-]+", "_", text).strip("_.")[:100]
