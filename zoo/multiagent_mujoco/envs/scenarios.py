"""Builds gymnasium-robotics' MaMuJoCo environments by name, and mends their known faults."""

import contextlib
import io
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import mujoco

from lzero_ma.errors import InputError, nearest

with contextlib.redirect_stderr(io.StringIO()):  # the import prints a notice about other robots
    from gymnasium_robotics import mamujoco_v1
    from gymnasium_robotics.envs.multiagent_mujoco import many_segment_ant, many_segment_swimmer

SPLITS = {
    "Ant": ("2x4", "2x4d", "4x2"),
    "CoupledHalfCheetah": ("1p1",),
    "HalfCheetah": ("2x3", "6x1"),
    "Hopper": ("3x1",),
    "Humanoid": ("9|8",),
    "HumanoidStandup": ("9|8",),
    "InvertedDoublePendulum": (),
    "InvertedPendulum": (),
    "Pusher": ("3p",),
    "Reacher": ("2x1",),
    "Swimmer": ("2x1",),
    "Walker2d": ("2x3",),
}
# Bodies of any length, split as AGENTSxSEGMENTS: the module that writes each, and its task.
SEGMENTED = {
    "ManySegmentAnt": (many_segment_ant, "Ant-v5"),
    "ManySegmentSwimmer": (many_segment_swimmer, "Swimmer-v5"),
}
MAX_SEGMENTS = 200


def parse_name(name: str) -> tuple[str, str | None]:
    """`Hopper-3x1` as its scenario and split. Without a split, one agent drives the body."""
    scenario, dash, split = name.partition("-")
    known = sorted([*SPLITS, *SEGMENTED])
    if scenario not in known:
        raise InputError(
            f"unknown MaMuJoCo scenario {scenario!r}; did you mean {nearest(scenario, known)!r}? "
            f"There are: {', '.join(known)}"
        )
    if scenario in SEGMENTED:
        if not 2 <= _segments(split) <= MAX_SEGMENTS:
            raise InputError(
                f"{scenario} needs a split AGENTSxSEGMENTS, such as 4x2, of 2 to {MAX_SEGMENTS} "
                f"segments in all, not {split!r}"
            )
    elif dash and split not in SPLITS[scenario]:
        allowed = [f"{scenario}-{split}" for split in SPLITS[scenario]]
        raise InputError(
            f"{scenario} has no split {split!r}; use "
            + " or ".join([*allowed, f"{scenario} alone, for one agent"])
        )
    return scenario, split or None


def build(scenario: str, split: str | None, agent_obsk: int, **kwargs: Any) -> Any:
    if not isinstance(agent_obsk, int) or not 0 <= agent_obsk <= 1000:
        # Upstream, None would silently merge all the agents into one.
        raise InputError(f"agent_obsk must be a whole number from 0 to 1,000, not {agent_obsk!r}")
    with _without_deprecation_notices():
        if scenario in SEGMENTED:
            kwargs = {"gym_env": _segmented_body(scenario, _segments(split or ""), kwargs)}
        elif scenario == "CoupledHalfCheetah":
            _check_coupled(kwargs)
        try:
            env = mamujoco_v1.parallel_env(scenario, split, agent_obsk, **kwargs)
        except IndexError as error:
            raise InputError(
                f"gymnasium-robotics cannot share out {scenario}'s observation with {kwargs}: "
                "its agents expect entries that the body then lacks"
            ) from error
    for by_distance in getattr(env, "k_dicts", []):
        for joints in by_distance.values():
            # Three of Pusher's joints share a label, which leaves their order to chance.
            joints.sort(key=lambda joint: (joint.label, joint.act_ids))
            if scenario == "ManySegmentAnt":
                _observe_driven_joints(joints, env.single_agent_env.unwrapped.model)
    return env


def _check_coupled(kwargs: dict[str, Any]) -> None:
    if extra := sorted(kwargs.keys() - {"render_mode"}):
        raise InputError(f"CoupledHalfCheetah does not take {', '.join(extra)}")
    try:
        mamujoco_v1.parallel_env("CoupledHalfCheetah", "1p1").close()
    except IndexError:
        raise InputError(
            "CoupledHalfCheetah cannot run: gymnasium-robotics reads the tendon's Jacobian as a "
            f"dense matrix, and mujoco {mujoco.__version__} stores a sparse one"
        ) from None


def _segments(split: str) -> int:
    match = re.fullmatch(r"([0-9]{1,4})x([0-9]{1,4})", split)
    return int(match[1]) * int(match[2]) if match else 0


def _segmented_body(scenario: str, segments: int, kwargs: dict[str, Any]) -> Any:
    """Upstream writes the body to one fixed file in site-packages, where processes would race."""
    module, task = SEGMENTED[scenario]
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "body.xml")
        module.gen_asset(n_segs=segments, asset_path=path)
        return gymnasium.make(task, xml_file=path, **kwargs)


def _observe_driven_joints(joints: list[Any], model: Any) -> None:
    """Upstream's indices point at another segment than the one that each actuator moves."""
    for joint in joints:
        driven = model.actuator_trnid[joint.act_ids, 0]
        joint.qpos_ids, joint.qvel_ids = model.jnt_qposadr[driven], model.jnt_dofadr[driven]


@contextlib.contextmanager
def _without_deprecation_notices() -> Iterator[None]:
    def show(message: str) -> None:
        if "deprecated" not in message:
            print(f"MuJoCo: {message}", file=sys.stderr)

    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(show)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(previous)
