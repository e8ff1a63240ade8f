"""Mirrors a run's rows to Weights & Biases. Its own variables choose project, mode and account."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from lzero_ma.errors import InputError
from lzero_ma.storage.metrics import Row, scalars
from lzero_ma.storage.run_folder import RunFolder

log = logging.getLogger("lzero_ma")


@contextmanager
def wandb_logger(folder: RunFolder, earlier: Sequence[Row]) -> Iterator[Callable[[Row], None]]:
    """Rows there cannot be taken back, so a resumed run is a new one that starts with `earlier`."""
    try:
        import wandb
    except ImportError:
        raise InputError("log.wandb needs the extra: pip install 'lzero-ma[wandb]'") from None
    try:
        run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "lzero-ma"),
            name=os.environ.get("WANDB_NAME", folder.path.name),
            dir=folder.path,
            config=folder.header["options"],
        )
    except wandb.Error as error:
        raise InputError(
            f"Weights & Biases did not start: {error}. WANDB_MODE=offline needs no account"
        ) from None
    run.define_metric("*", step_metric="env_step")

    def mirror(row: Row) -> None:
        try:
            run.log({"env_step": row["env_step"], **dict(scalars(row))})
        except Exception as error:  # a logger is no reason to stop training
            log.warning("Weights & Biases dropped a row: %s", error)

    for row in earlier:
        mirror(row)
    try:
        yield mirror
    finally:
        run.finish()
