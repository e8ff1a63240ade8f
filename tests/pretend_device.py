"""A pretend accelerator, to test the GPU path's placement of tensors on a machine without one.

Its tensors compute on the CPU, but like CUDA's they refuse to mix with CPU tensors or to become
arrays. Importing this registers the device for good, so only a process of its own should.
"""

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
DEVICE, aten = torch.device("pretend", 0), torch.ops.aten
MAY_MIX = (aten.copy_.default, aten.index.Tensor, aten.index_put_.default)


class Elsewhere(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, inner.shape, dtype=inner.dtype, device=DEVICE, **layout
        )
        tensor.inner = inner
        return tensor

    def __deepcopy__(self, memo):
        twin = Elsewhere(self.inner.clone()).requires_grad_(self.requires_grad)
        twin.__dict__.update({name: part for name, part in vars(self).items() if name != "inner"})
        return twin

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        return run(function, arguments, keywords or {})


def run(function, arguments, keywords):
    for leaf in tree_leaves((arguments, keywords)) if function not in MAY_MIX else ():
        if isinstance(leaf, torch.Tensor) and leaf.is_cpu and leaf.ndim:
            raise RuntimeError(f"{function} mixes devices")
    leaves = keywords.get("device") == torch.device("cpu")
    inner, named = tree_map(
        lambda x: x.inner if isinstance(x, Elsewhere) else x, (arguments, keywords)
    )
    result = function(*inner, **named | ({"device": "cpu"} if "device" in named else {}))
    if leaves or (function is aten.copy_.default and arguments[0].is_cpu):
        return result
    wrapped = tree_map(lambda x: Elsewhere(x) if isinstance(x, torch.Tensor) else x, result)
    if function._schema.is_mutable and not function._schema.returns:
        return None
    return return_and_correct_aliasing(function, arguments, keywords, wrapped)


LIBRARY = torch.library.Library("aten", "IMPL")
for factory in (aten.empty.memory_format, aten.empty_strided.default, aten.eye.default):
    LIBRARY.impl(factory, lambda *a, factory=factory, **k: run(factory, a, k), "PrivateUse1")
