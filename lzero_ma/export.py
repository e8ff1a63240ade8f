"""`lzero-ma export`: a policy without its search, as an ONNX file."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from lzero_ma.algorithms.base import Policy
from lzero_ma.envs.observations import Leaf
from lzero_ma.errors import InputError
from lzero_ma.files import refuse_existing, replace_bytes
from lzero_ma.nn.features import Inputs
from lzero_ma.storage.snapshot import Snapshot


def export_onnx(snapshot: Snapshot, path: Path) -> list[str]:
    """Returns the names of the inputs."""
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError("export needs the extra: pip install 'lzero-ma[onnx]'")
    refuse_existing(path, "--out")
    bare = _BarePolicy(snapshot.build()).eval()
    examples = bare.examples()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program: Any = torch.onnx.export(
            bare,
            (list(examples.values()),),
            input_names=list(examples),
            output_names=["action", *["next_memory"] * ("memory" in examples)],
            dynamic_shapes=([{0: "N"}] * len(examples),),
            dynamo=True,
            verbose=False,
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_bytes(path, program.model_proto.SerializeToString())
    return list(examples)


class _BarePolicy(nn.Module):
    """Its memory is the policy's, and then a 1, so that zeros mean the start of an episode."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, self.spec = policy, policy.spec
        codecs = self.spec.observations
        self.leaves = codecs[0].leaves
        if len({tuple((leaf.size, leaf.space.shape) for leaf in c.leaves) for c in codecs}) > 1:
            if any(c.images or not isinstance(c.space, spaces.Box) for c in codecs):
                raise InputError("agents that observe unlike things export only if those are Boxes")
            size = self.spec.observation_size
            self.leaves = [Leaf((), spaces.Box(0, 1, (size,)), size, None)]
        actions = self.spec.actions
        self.masked = self.spec.masks_in_info or any(codec.has_mask for codec in codecs)
        self.whole = torch.tensor([np.dtype(codec.space.dtype).kind != "f" for codec in actions])
        self.dtype = torch.int64 if self.whole.all() else torch.float32
        shapes = {codec.space.shape or () for codec in actions}
        self.shape = shapes.pop() if len(shapes) == 1 else (self.spec.action_dimensions,)
        affine = np.zeros((2, len(actions), self.spec.action_dimensions), np.float32)
        for seat, codec in enumerate(actions):
            affine[:, seat, : codec.slot.dimensions] = codec.affine()
        self.affine, self.present = torch.from_numpy(affine), torch.from_numpy(self.spec.present)
        # [A, W] where each entry of a padded slot is in the agent's own mask.
        self.places = (self.present.cumsum(1) - 1).clamp(min=0)
        self.names = list(self.examples())

    def examples(self) -> dict[str, Tensor]:
        spec, found = self.spec, {}
        for leaf in self.leaves:
            name = ".".join(["observation", *map(str, leaf.path if len(self.leaves) > 1 else ())])
            dtype = torch.float32 if isinstance(leaf.space, spaces.Box) else torch.int64
            found[name] = torch.zeros(2, *leaf.space.shape, dtype=dtype)
        if spec.observed_state_size:
            found["state"] = torch.zeros(2, spec.state_size)
        if spec.agent_count > 1:
            found["agent"] = torch.zeros(2, dtype=torch.int64)
        if self.masked:
            found["action_mask"] = torch.ones(2, spec.slot_width, dtype=torch.bool)
        if self.policy.memory_size:
            found["memory"] = torch.zeros(2, self.policy.memory_size + 1)
        return found

    def forward(self, tensors: list[Tensor]) -> tuple[Tensor, ...]:
        given, policy = dict(zip(self.names, tensors, strict=True)), self.policy
        newest = torch.cat(list(map(_flat, self.leaves, tensors)), 1)
        seat = given.get("agent", torch.zeros_like(newest[:, 0], dtype=torch.int64))
        memory = given.get("memory", torch.zeros_like(newest[:, :1]))
        kept = (policy.history - 1) * newest.shape[1]
        history = newest
        if kept:
            fresh = newest.repeat(1, policy.history - 1)
            history = torch.cat([memory[:, :kept].where(memory[:, -1:] > 0, fresh), newest], 1)
        parts: Any = history.unflatten(1, (policy.history, -1)), given.get("state"), seat
        legal = self.present[seat]
        if self.masked:
            legal = legal & given["action_mask"].gather(1, self.places[seat])
        action, later = torch.zeros_like(self.affine[0][seat]), memory[:, kept:-1]
        for number, group in enumerate(policy.groups):
            outputs, own = policy.bare_action(number, Inputs(*parts), memory[:, kept:-1], legal)
            ours = torch.as_tensor(group.member_index >= 0)[seat, None]
            padded = functional.pad(outputs, (0, action.shape[1] - outputs.shape[1]))
            action, later = padded.where(ours, action), own.where(ours, later)
        action = self.affine[0][seat] + self.affine[1][seat] * action
        action = action.round().where(self.whole[seat, None], action)
        action = action.to(self.dtype).reshape(-1, *self.shape)
        if not policy.memory_size:
            return (action,)
        started = torch.ones_like(newest[:, :1])
        return action, torch.cat([history[:, newest.shape[1] :], later, started], 1)


def _flat(leaf: Leaf, values: Tensor) -> Tensor:
    """[N, leaf.size], as `ObservationCodec.write` lays it out."""
    space = leaf.space
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        values = values.movedim(values.ndim - 1, values.ndim - 3) if leaf.channels_last else values
        return values.reshape(-1, leaf.size).float()
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    meant = np.concatenate(list(map(np.add, np.ravel(space.start), map(np.arange, counts))))
    columns = torch.as_tensor(np.repeat(np.arange(len(counts)), counts))
    return (values.reshape(-1, len(counts))[:, columns] == torch.as_tensor(meant)).float()
