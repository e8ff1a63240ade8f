"""The compiled core: search trees and network kernels. It knows nothing of torch."""

import os

try:
    from ._core import *  # noqa: F403
except ImportError as error:
    raise ImportError(
        f"lzero-ma's compiled core is not built for this Python ({error}). In the checkout, run "
        "`pip install -e .` or `python setup.py build_ext --inplace`; both need a C++17 compiler."
    ) from error

if "LZERO_MA_KERNELS" in os.environ:  # so that unlike processors give one result
    use_kernels(os.environ["LZERO_MA_KERNELS"])  # noqa: F405
