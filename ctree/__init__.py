"""The compiled core: search trees and network kernels. It knows nothing of torch."""

try:
    from ._core import *  # noqa: F403
except ImportError as error:
    raise ImportError(
        f"lzero-ma's compiled core is not built for this Python ({error}). In the checkout, run "
        "`pip install -e .` or `python setup.py build_ext --inplace`; both need a C++17 compiler."
    ) from error
