"""The kind of run, and the matchmaker, that a set of options calls for."""

from pathlib import Path

from lzero_ma.league.opponents import RULES
from lzero_ma.league.partners import Partners
from lzero_ma.league.population import Population
from lzero_ma.league.seating import Seating
from lzero_ma.rollout.setup import Setup
from lzero_ma.training.run import Run
from lzero_ma.training.trainer import TrainingRun


def matchmaker_for(setup: Setup) -> Seating:
    if rule := setup.config.league.opponents:
        return RULES[rule](setup)
    return Partners(setup) if setup.config.partners.players else Seating(setup)


def open_run(setup: Setup, run_dir: Path) -> Run:
    if setup.config.population.size:
        return Population(setup, run_dir)
    return TrainingRun(setup, run_dir, matchmaker_for(setup))
