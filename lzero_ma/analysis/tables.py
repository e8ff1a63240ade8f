"""Tables as text, Markdown and CSV, in which names stay names."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

Table = Sequence[Sequence[Any]]  # the first row is the heading


def as_text(table: Table) -> str:
    cells = [[_printable(str(cell)) for cell in row] for row in table]
    return tabulate(cells, "firstrow", "plain", disable_numparse=True)


def as_markdown(table: Table) -> str:
    cells = [[markdown_text(str(cell)) for cell in row] for row in table]
    return tabulate(cells, "firstrow", "github", disable_numparse=True) + "\n"


def as_csv(table: Table) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([list(map(_csv_cell, row)) for row in table])
    return out.getvalue()


def markdown_text(text: str) -> str:
    text = _printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", text)


def _csv_cell(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    text = _printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
