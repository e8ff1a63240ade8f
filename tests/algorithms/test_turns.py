"""Self-play with a search over both sides' moves, on games small enough to solve exactly."""

from functools import cache, partial

import numpy as np
import pytest

from tests import toys
from tests.helpers import learn


class Encore(toys.Nim):
    """Whoever takes two stones moves again."""

    def next_player(self, mover, action):
        return mover if action else super().next_player(mover, action)


class Heir(toys.Nim):
    """The last stone pays its taker 1 and the next player 0.5: the sum is not zero."""

    def prize(self, agent, last):
        return {last: 1.0, toys.Nim.next_player(self, last, 0): 0.5}.get(agent, 0.0)


def solved(game):
    """The returns of every seat [2, seats] after each move, with best play from then on."""
    game.reset(0)

    @cache
    def after_each(stones, mover):
        outcomes = []
        for action in range(2):
            left, following = stones - 1 - action, game.next_player(mover, action)
            if left <= 0:
                outcomes.append([game.prize(agent, mover) for agent in game.agents])
            else:
                later = after_each(left, following)
                outcomes.append(0.98 * later[later[:, game.agents.index(following)].argmax()])
        return np.array(outcomes)

    return after_each


@pytest.mark.parametrize("game", [toys.Nim, Encore, partial(Heir, 3)])
def test_self_play_finds_the_best_move_of_every_position(game, tmp_path):
    team = learn(game, tmp_path, 8000, {"league.opponents": "self"})
    assert team._policy.config.planning == "alternating"
    after_each, judged = solved(game()), 0
    for seat, agent in enumerate(team.agents):
        for stones in range(1, 9 - seat):
            own = after_each(stones, agent)[:, seat]
            if np.ptp(own) > 0.3:
                judged += 1
                plan = team.plan({agent: stones})[agent]
                assert plan.q == pytest.approx(own[plan.actions], abs=0.15)
                assert team.act({agent: stones})[agent] == own.argmax(), (agent, stones)
    assert judged >= 2
    assert team._policy.models[0].value_support.reach == 2  # twice the largest return
