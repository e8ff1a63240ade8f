"""The kind of run, and the coach, that a set of options calls for."""

from pathlib import Path

from lzero_ma.league.coach import SeatingCoach
from lzero_ma.league.opponents import RULES
from lzero_ma.league.partners import Partners
from lzero_ma.league.population import Population
from lzero_ma.training.run import Run
from lzero_ma.training.setup import Setup
from lzero_ma.training.trainer import Trainer


def coach_for(setup: Setup) -> SeatingCoach:
    if rule := setup.config.league.opponents:
        return RULES[rule](setup)
    return Partners(setup) if setup.config.partners.players else SeatingCoach(setup)


def open_run(setup: Setup, run_dir: Path) -> Run:
    if setup.config.population.size:
        return Population(setup, run_dir)
    return Trainer(setup, run_dir, coach_for(setup))
