import numpy as np
import pytest
from easydict import EasyDict
from hypothesis import given
from hypothesis import strategies as st

from lzero_ma.algorithms.ppo.config import DEFAULTS as PPO_DEFAULTS
from lzero_ma.config.flags import parse_assignments, parse_grid
from lzero_ma.config.resolve import from_flat, resolve, to_flat, value_of
from lzero_ma.config.schema import OPTIONS
from lzero_ma.configs.presets import PRESETS
from lzero_ma.errors import InputError
from lzero_ma.rollout.setup import prepare
from tests import toys
from tests.helpers import setup_of


def test_nested_and_dotted_keys_mean_the_same():
    nested = EasyDict(policy=dict(model=dict(hidden_size=8), batch_size=np.int64(3)))
    assert resolve(nested) == resolve(
        {"policy.model.hidden_size": 8, "policy": {"batch_size": 3.0}}
    )


def test_later_layers_and_the_user_override_the_preset():
    config = resolve({"preset": "published", "seed": 1}, {"seed": 2, "policy.td_steps": 7})
    assert (config.seed, config.policy.td_steps, config.policy.search_rule) == (2, 7, "puct")


def test_entries_join_their_dict():
    config = resolve({"env.kwargs": {"a": 1, "b": 2}}, {"env.kwargs.b": (3, 4)})
    assert config.env.kwargs == {"a": 1, "b": [3, 4]}


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("policy.num_simulation", "policy.num_simulations"),
        ("polcy.batch_size", "policy.batch_size"),
        ("policy.num_of_sampled_actions", "policy.model.num_of_sampled_actions"),
        ("discount_factor", "policy.discount_factor"),
    ],
)
def test_a_misspelt_key_names_the_nearest(wrong, right):
    with pytest.raises(InputError, match=f"did you mean '{right}'"):
        resolve({wrong: 1})


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("policy.reanalyze_ratio", 1.5, "a number from 0 to 1"),
        ("policy.discount_factor", float("nan"), "a number from 0 to 1"),
        ("policy.batch_size", 2.5, "a whole number from 1 to 65,536"),
        ("policy.batch_size", True, "a whole number"),
        ("policy.batch_size", "64", "a whole number"),
        ("policy.batch_size", None, "a whole number"),
        ("policy.multi_agent", "no", "True or False"),
        ("env.observe", "global", "one of state, local"),
        ("env.kwargs", {"f": print}, "a dict of"),
        ("policy", 3, "policy must be a dict"),
    ],
)
def test_a_wrong_value_names_what_is_allowed(key, value, message):
    with pytest.raises(InputError, match=message):
        resolve({key: value})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy.pb_c_init": 2}, "unless policy.search_rule is puct"),
        ({"policy.type": "mappo", "policy.num_simulations": 5}, "unless policy.type is"),
        ({"policy.ppo.epochs": 2}, "unless policy.type is ippo or mappo"),
        ({"policy.type": "ippo", "preset": "published"}, "no meaning for"),
        ({"policy.batch_size": 1, "policy": {"batch_size": 2}}, "given twice"),
    ],
)
def test_an_option_without_effect_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        resolve(options)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (toys.Rowers, {"policy.multi_agent": False}, "has 2 agents"),
        (toys.OddCouple, {"env.observe": "state"}, r"needs a state\(\)"),
        (toys.Rowers, {"env.teams": [["bow"]]}, "must put each of"),
        (
            toys.Drift,
            {"policy.replay_buffer_size": 100, "env.collector_env_num": 50},
            "at least 1,000",
        ),
        (toys.Drift, {"env.collector_env_num": 4096, "policy.game_segment_length": 10**5}, "GB"),
        (toys.Drift, {"device": "tpu"}, "auto, cpu, cuda"),
        (toys.Drift, {"device": "cuda:99"}, "GPUs"),
        (toys.Drift, {"env.kwargs.lenght": 3}, "lenght"),
        (toys.Drift, {"policy.model.custom_class": dict}, "not a subclass"),
        (toys.TwoOfAHundred, {"env.action_bins": 3}, "no effect"),
    ],
)
def test_options_that_do_not_suit_the_environment(env, options, message):
    with pytest.raises(InputError, match=message):
        setup_of(env, options)


def test_command_line_values():
    texts = [
        "seed=3",
        "max_env_step=1e5",
        "env.observe=local",
        "log.progress=false",
        "max_minutes=None",
    ]
    config = resolve(parse_assignments([*texts, "env.teams=[['a'], ['b']]", "env.kwargs.x=a=b"]))
    assert (config.seed, config.max_env_step, config.log.progress) == (3, 100_000, False)
    assert (config.env.teams, config.env.kwargs) == ((("a",), ("b",)), {"x": "a=b"})
    with pytest.raises(InputError, match="KEY=VALUE"):
        parse_assignments(["seed"])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("env.kwargs.x=FALSE", False),
        ("env.kwargs.x= True ", True),
        ("env.kwargs.x=10_000", 10_000),
        ('env.kwargs.x="no"', "no"),
        ("env.kwargs.x=(10, 0)", (10, 0)),
        ("env.kwargs.x=4x4", "4x4"),
        ("log.progress=off", False),
        ("max_minutes=none", None),
        ("policy.model_path=2024", "2024"),
    ],
)
def test_a_typed_value_means_what_it_says(text, value):
    (parsed,) = parse_assignments([text]).values()
    assert parsed == value and type(parsed) is type(value)


@pytest.mark.parametrize(
    "text",
    ["no", "off", "Yes", "none", "inf", "10,000", "10,050", "1 000", "0,5", "05", "[a,b]", "1,'a'"],
)
def test_an_ambiguous_value_is_refused(text):
    with pytest.raises(InputError, match=r"env.kwargs.x=.* is ambiguous.*quote it"):
        parse_assignments([f"env.kwargs.x={text}"])


def test_a_grid_reads_each_item_as_set_does():
    grid = parse_grid(["env.kwargs.x=[1, 2],'a,b',TRUE,b", "log.progress=on,off"])
    assert grid == {"env.kwargs.x": [[1, 2], "a,b", True, "b"], "log.progress": [True, False]}
    for axis in ("max_env_step=10,000", "env.kwargs.x=yes,no"):
        with pytest.raises(InputError, match="ambiguous"):
            parse_grid([axis])


@pytest.mark.parametrize("env", [toys.Drift, toys.Duel])
@pytest.mark.parametrize("preset", PRESETS)
def test_giving_a_default_changes_nothing(env, preset):
    defaults = to_flat(resolve({"preset": preset}))
    for key in defaults:
        assert resolve({"preset": preset, key: defaults[key]}) == resolve({"preset": preset})
    completed = prepare(env, {"preset": preset}).config
    assert prepare(env, defaults).config == completed


@pytest.mark.parametrize("options", [*PRESETS.values(), PPO_DEFAULTS, {}])
def test_presets_and_defaults_are_valid_and_survive_a_round_trip(options):
    config = from_flat(options)
    assert from_flat(to_flat(config)) == config


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


@given(ANYTHING)
def test_any_value_is_kept_or_refused_by_name(value):
    for key, option in OPTIONS.items():
        try:
            owner = {"policy.type": "ippo"} if ".ppo." in key else {}
            kept = value_of(from_flat(owner | {key: value}), key)
        except InputError as error:
            assert key in str(error)
        else:
            assert option.check(kept) == kept
            assert not isinstance(value, int | float) or kept == pytest.approx(value)
