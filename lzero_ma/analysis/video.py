"""Records an episode as a GIF or an MP4.

It renders in a process of its own: OpenGL is chosen once for each process, and may crash it.
"""

import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.algorithms.player import ActMode
from lzero_ma.envs.adapters import Adapter
from lzero_ma.errors import InputError, RunError
from lzero_ma.files import replace_bytes
from lzero_ma.rollout.arena import Arena
from lzero_ma.rollout.matches import Match
from lzero_ma.workers.local import LocalWorker
from lzero_ma.workers.pool import Job, Resource
from lzero_ma.workers.state import SETUP, WorkerState

MAX_SECONDS = 60  # of play; a longer episode is cut off
_FRAME_RATE = 25  # at most; a faster environment has frames skipped
_NO_OPENGL = (
    "Without a display, MuJoCo needs OSMesa or EGL: `sudo apt-get install libosmesa6` on Debian "
    "or Ubuntu, `sudo dnf install mesa-libOSMesa` on Fedora."
)


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"a video's name must end in .gif or .mp4, not {path.name!r}")
    if path.suffix.lower() == ".mp4" and importlib.util.find_spec("imageio_ffmpeg") is None:
        raise InputError("MP4 needs `pip install imageio-ffmpeg`; a .gif needs nothing more")
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file to write the video to")


def record_video(
    path: Path, match: Match, resource: Callable[[str], Resource], mode: ActMode
) -> None:
    check_video_path(path)
    resources = {name: resource(name) for name in (SETUP, *match.seats)}
    job = Job(_film, (match, mode, path.suffix.lower()), resources)
    failures = []
    for variables in _render_settings():
        worker = LocalWorker(variables)
        worker.tries = 1  # a renderer that crashes its process would do so again
        try:
            video = worker.do(job)
        except RunError as error:
            failures.append(str(error).strip().splitlines()[-1])
            continue
        finally:
            worker.close()
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_bytes(path, video)
        return
    causes = "; ".join(dict.fromkeys(failures))
    raise RunError(f"cannot render: {causes}. {_NO_OPENGL if 'mujoco' in sys.modules else ''}")


def _render_settings() -> list[dict[str, str]]:
    """Environment variables to try, in order."""
    if sys.platform != "linux":
        return [{}]
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    quiet = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
    if "MUJOCO_GL" in os.environ or "mujoco" not in sys.modules:
        return [quiet]
    backends = [*(["glfw"] if has_display else []), "osmesa", "egl"]
    return [quiet | {"MUJOCO_GL": backend} for backend in backends]


def follow_the_body(env: Adapter) -> None:
    """Gymnasium's default MuJoCo camera stands still, and a running body leaves it at once."""
    renderer = env.attribute("mujoco_renderer")
    if renderer is not None and renderer.camera_id == -1:
        import mujoco

        renderer.camera_id = mujoco.mj_name2id(renderer.model, mujoco.mjtObj.mjOBJ_CAMERA, "track")


def _with_even_sides(frame: np.ndarray) -> np.ndarray:
    """[H, W, ...]. H.264 needs them, and would otherwise have the picture stretched."""
    padding = [(0, size % 2 if axis < 2 else 0) for axis, size in enumerate(frame.shape)]
    return np.pad(frame, padding, "edge")


def _film(worker_state: WorkerState, match: Match, mode: ActMode, suffix: str) -> bytes:
    import imageio

    # A renderer that fails to start also fails in its destructor, and the next one may well work.
    sys.unraisablehook = lambda _: None
    setup = worker_state.setup
    try:
        arena = Arena(setup, evaluating=True, render_mode="rgb_array")
    except InputError as error:
        raise InputError(f'a video needs the argument render_mode="rgb_array": {error}') from None
    arena.begin(0, match)
    env = arena.envs.envs[0]
    if not any("camera" in name for name in setup.source.kwargs):
        follow_the_body(env)
    rate = (env.attribute("metadata") or {}).get("render_fps") or _FRAME_RATE
    stride = int(np.ceil(rate / _FRAME_RATE))
    steps = range(0, int(MAX_SECONDS * rate) + stride, stride)
    timing: dict[str, Any] = {"fps": rate / stride, "macro_block_size": 2}
    if suffix == ".gif":  # its delays come in steps of 10 ms, so rounding errors must not add up
        timing = {
            "duration": (10 * np.diff(np.rint(100 * np.array(steps) / rate))).tolist(),
            "loop": 0,
        }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"video{suffix}"
        with imageio.get_writer(path, **timing) as writer:
            for step in range(int(MAX_SECONDS * rate)):
                if step % stride == 0:
                    if (frame := env.env.render()) is None:
                        raise InputError("the environment's render() gave no picture")
                    writer.append_data(_with_even_sides(np.asarray(frame)))
                if arena.matches[0] is None:
                    break
                arena.step(arena.decide(lambda name: (worker_state.player(name), mode)))
        arena.close()
        return path.read_bytes()
