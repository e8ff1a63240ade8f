"""A real task, briefly. docs/results.md has the full-length runs."""

from tests.helpers import learn, rows_of


def test_the_final_policy_lands(tmp_path):
    learn("LunarLanderContinuous-v3", tmp_path, 50_000, {"eval.episodes": 20})
    # Random actions earn about -210, a free fall -130, and hovering about 0.
    assert rows_of(tmp_path, "eval")[-1]["return_mean"] > 100
