"""What all plots share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lzero_ma.files import replacing


@contextmanager
def panels(
    count: int, *paths: Path, size: tuple[float, float] = (5.5, 4), columns: int = 3
) -> Iterator[list[Any]]:
    """Axes to draw on, saved afterwards to each path in the format that its suffix names."""
    import matplotlib
    from matplotlib.figure import Figure

    columns = min(count, columns)
    rows = -(-count // columns)
    with matplotlib.rc_context({"text.parse_math": False}):  # a name with $ in it is only a name
        figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        yield [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
        for path in paths:
            with replacing(path) as file:
                figure.savefig(file, format=path.suffix[1:])
