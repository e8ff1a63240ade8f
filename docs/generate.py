"""Rewrites the pages that are made from the code and from benchmarks/results."""

from pathlib import Path

from lzero_ma.algorithms.ppo.config import DEFAULTS as PPO_DEFAULTS
from lzero_ma.config.option import SET, Option
from lzero_ma.config.policy import PLANNER_TYPE
from lzero_ma.config.schema import OPTIONS
from lzero_ma.configs.presets import PRESETS

DOCS = Path(__file__).parent
_INTRODUCTION = """# Options

Give options as `--set KEY=VALUE`, in a config script's `main_config`, or as `options` in Python,
with dotted or nested keys. A value is read as JSON or a Python literal, and otherwise as text.
`true` and `false` may have any case. What could mean two things, such as `no` or `10,000` for an
argument of the environment, is refused; quote it to mean text. An option that would have no
effect is refused. *Free* options may change when a run resumes, and *search* options when a
trained policy is loaded.

`python docs/generate.py` writes this page.
"""


def options_page() -> str:
    page, heading = _INTRODUCTION, None
    for key, option in sorted(OPTIONS.items(), key=lambda item: _order(item[0])):
        if (group := key.rpartition(".")[0]) != heading:
            page += f"\n## {group or 'The run'}\n\n"
            page += "| Key | Default | Meaning | Allowed |\n|---|---|---|---|\n"
            heading = group
        page += f"| `{key}` | `{option.default!r}` | {_meaning(option)} | {option.allowed()} |\n"
    page += "\n## Presets\n\n| Preset | Sets |\n|---|---|\n"
    for name, preset in (PRESETS | {"any, with PPO": PPO_DEFAULTS}).items():
        settings = ", ".join(f"`{key}={value}`" for key, value in preset.items())
        page += f"| {name} | {settings or 'the defaults above'} |\n"
    return page


def _order(key: str) -> int:
    groups = [other.rpartition(".")[0] for other in OPTIONS]
    return groups.index(key.rpartition(".")[0])


def _meaning(option: Option) -> str:
    notes = []
    for key, values in option.when.items():
        if key == "policy.type":
            notes.append("planner" if values == (PLANNER_TYPE,) else "PPO")
        else:
            notes.append(f"`{key}`" if values == SET else f"`{key}={'/'.join(map(str, values))}`")
    needs = f" Needs {', '.join(notes)}." if notes else ""
    return option.doc + needs + (" *Free.*" if option.free else "") + " *Search.*" * option.search


def pages() -> dict[str, str]:
    return {"options.md": options_page()}


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
