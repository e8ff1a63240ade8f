"""A run's last policy against players that know the rules.

python benchmarks/board_games.py tictactoe RUN
python benchmarks/board_games.py connect_four RUN [--games 100] [--plot F.png]
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyspiel
from pettingzoo.classic import connect_four_v3, tictactoe_v3

import lzero_ma
from lzero_ma.analysis.figures import panels

Player = Callable[[Any, Sequence[int]], int]  # of the environment and the moves so far
SIMULATIONS = (7, 14, 50, 200)
ROLLOUTS = 1000


def planner(run: Path, simulations: int | None = None) -> Player:
    """0 simulations: the network alone. None: as many as in training."""
    options = {"policy.num_simulations": simulations} if simulations else {}
    team = lzero_ma.load_policy(run, which="last", options=options)

    def move(env: Any, _: Sequence[int]) -> int:
        agent = env.agent_selection
        return int(team.act({agent: env.observe(agent)}, search=simulations != 0)[agent])

    return move


def lost_lines(player: Player, seat: int) -> tuple[int, int]:
    """The games of tic-tac-toe that it loses, and all that it can meet, over every reply."""
    env, lines, lost, games = tictactoe_v3.env(), [[]], 0, 0
    while lines:
        env.reset(seed=0)
        for move in (line := lines.pop()):
            env.step(move)
        if any(env.terminations.values()):
            lost, games = lost + (env.rewards[env.possible_agents[seat]] < 0), games + 1
        elif len(line) % 2 == seat:
            lines.append([*line, player(env, line)])
        else:
            legal = np.flatnonzero(env.observe(env.agent_selection)["action_mask"])
            lines += [[*line, move] for move in legal]
    return lost, games


def mcts() -> Player:
    """OpenSpiel's, with one random rollout for each simulation, and its solver for endings."""
    game = pyspiel.load_game("connect_four")
    evaluator = pyspiel.RandomRolloutEvaluator(1, 0)
    bot = pyspiel.MCTSBot(game, evaluator, 2.0, ROLLOUTS, 1000, True, 0, False)

    def move(_: Any, moves: Sequence[int]) -> int:
        state = game.new_initial_state()
        for column in moves:
            state.apply_action(column)
        return int(bot.step(state))

    return move


def score(player: Player, other: Player, games: int, random_moves: int) -> float:
    """In connect four; a draw is a half. Each random opening is played from both seats."""
    env, total = connect_four_v3.env(), 0.0
    for game in range(games):
        env.reset(seed=game)
        seat, moves = game % 2, []
        opening = np.random.default_rng(game // 2).integers(7, size=random_moves)
        while not any(env.terminations.values()):
            mover = player if len(moves) % 2 == seat else other
            moves.append(opening[len(moves)] if len(moves) < random_moves else mover(env, moves))
            env.step(int(moves[-1]))
        total += (env.rewards[env.possible_agents[seat]] + 1) / 2
    return total / games


def connect_four(run: Path, games: int, counts: Sequence[int], plot: Path | None) -> None:
    print(f"no search: {score(planner(run, 0), mcts(), games, 0):.2f} against MCTS")
    scores = []
    for count in counts:
        # Two networks would play one game over and over, so theirs begin with random moves.
        rivals = (mcts(), 0), (planner(run, 0), 4)
        scores.append([score(planner(run, count), other, games, n) for other, n in rivals])
        message = "{} simulations: {:.2f} against MCTS, {:.2f} against no search"
        print(message.format(count, *scores[-1]), flush=True)
    if plot:
        with panels(1, plot, size=(4.6, 2.8)) as (axes,):
            labels = [f"against MCTS, {ROLLOUTS:,} rollouts", "against itself without search"]
            axes.plot(counts, scores, "o-", label=labels)
            axes.set(xscale="log", xlabel="simulations", ylabel="score", ylim=(0, 1))
            axes.set_xticks(counts, map(str, counts))
            axes.legend()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Judge a board game's run.")
    parser.add_argument("game", choices=["tictactoe", "connect_four"])
    parser.add_argument("run", type=Path)
    parser.add_argument("--games", type=int, default=100)
    parser.add_argument("--simulations", type=int, nargs="+", default=SIMULATIONS)
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    if given.game == "connect_four":
        connect_four(given.run, given.games, given.simulations, given.plot)
    else:
        for name, count in {"its search": None, "no search": 0}.items():
            for seat in (0, 1):
                lost, games = lost_lines(planner(given.run, count), seat)
                print(f"{name}, seat {seat}: loses {lost} of {games} games")
