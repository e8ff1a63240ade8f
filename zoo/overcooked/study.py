"""The study of Carroll et al. (2019) on one layout: which training makes a partner for people?

    python zoo/overcooked/study.py --layout cramped_room --seeds 0 1 2

It clones training partners and a human proxy from different people's trials, trains by self-play,
as a population and beside the partners, and plays each with itself and with the proxy. Nothing
trains with the proxy. The same command resumes.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from lzero_ma.analysis.figures import panels
from lzero_ma.analysis.tables import as_markdown
from lzero_ma.cli import main as lzero_ma
from lzero_ma.league.tournament import tournament
from lzero_ma.zoo.overcooked.envs.kitchen import LAYOUTS
from lzero_ma.zoo.overcooked.trials import write_trials

CONFIG = Path(__file__).parent / "config" / "overcooked_config.py"
METHODS = {
    "self_play": "self-play",
    "population": "population",
    "with_clone": "trained with a clone",
}
# Env steps of a run, or of each member of a population.
BUDGETS = {
    "sampled_efficientzero": {"self_play": 200_000, "population": 100_000, "with_clone": 300_000},
    "mappo": {"self_play": 3_000_000, "population": 1_500_000, "with_clone": 3_000_000},
}
# Clones of the same trials differ in their quirks, which the learner should not come to rely on.
PARTNER_CLONES = 4
# A noisy partner takes a larger model to predict, and breaks deadlocks by itself.
PLANNER_BESIDE_CLONES = {
    "policy.model.hidden_size": 160,
    "policy.model.latent_state_dim": 64,
    "policy.eval_temperature": 0.35,
}


def run(*arguments: Any, **options: Any) -> None:
    flags = [
        part for key, value in options.items() for part in ("--set", f"{key}={json.dumps(value)}")
    ]
    if status := lzero_ma([*map(str, arguments), *flags]):
        sys.exit(status)


def clone_people(layout: str, half: str, folder: Path, seed: int = 0) -> Path:
    if not (folder / "policy.safetensors").exists():
        write_trials(layout, half, data := folder.with_suffix(".jsonl.gz"))
        run("clone", data, "--env", f"overcooked:{layout}", "--run-dir", folder, "--seed", seed)
    return folder


def options_of(method: str, learner: str, steps: int, partners: list[Path]) -> dict[str, Any]:
    options: dict[str, Any] = {"max_env_step": steps, "policy.shaping_env_steps": steps // 2}
    options["eval.every_env_steps"] = steps // 10
    if learner == "mappo":
        options |= {"policy.type": "mappo", "policy.model.hidden_size": 128}
    if method == "population":
        options["population"] = {"size": 3, "round_env_steps": steps // 10}
    if method == "with_clone":
        schedule = {"self_play_start": 0.5, "self_play_end": 0.0, "self_play_env_steps": steps // 4}
        options["partners"] = {"players": list(map(str, partners)), **schedule}
        options["policy.lr_decay_env_steps"] = steps
        if learner == "sampled_efficientzero":
            options |= PLANNER_BESIDE_CLONES
    return options


def draw(results: dict[str, list[dict[str, Any]]], title: str, path: Path) -> None:
    with panels(1, path, size=(7, 4)) as (axes,):
        for side, label in enumerate(["with itself", "with the human proxy"]):
            bars = [pair[side] for pair in results.values()]
            places = [number + 0.4 * side - 0.2 for number in range(len(bars))]
            errors = [bar["return_se"] or 0 for bar in bars]
            axes.bar(places, [bar["return_mean"] for bar in bars], 0.4, yerr=errors, label=label)
        axes.set_xticks(range(len(results)), list(results))
        axes.set(title=title, ylabel="return in 400 steps")
        axes.legend()


def main() -> None:
    parser = argparse.ArgumentParser(description="Rerun the Overcooked study on one layout.")
    parser.add_argument("--layout", choices=list(LAYOUTS), default="cramped_room")
    parser.add_argument("--learner", choices=list(BUDGETS), default="sampled_efficientzero")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument(
        "--budget", type=float, default=1.0, help="multiplies every run's env steps"
    )
    parser.add_argument("--episodes", type=int, default=100, help="for each pairing and seed")
    parser.add_argument("--out", type=Path, default=Path("runs/overcooked"))
    arguments = parser.parse_args()
    layout, folder = arguments.layout, arguments.out / arguments.layout
    partners = [
        clone_people(layout, "train", folder / f"partner{seed}", seed)
        for seed in range(PARTNER_CLONES)
    ]
    proxy = clone_people(layout, "test", folder / "proxy")
    folder, results = folder / arguments.learner, {}
    for method, label in METHODS.items():
        options = {"env.env_id": f"overcooked:{layout}"}
        steps = max(10, int(arguments.budget * BUDGETS[arguments.learner][method]))
        options |= options_of(method, arguments.learner, steps, partners)
        runs = [folder / method / f"seed{seed}" for seed in arguments.seeds]
        for seed, run_dir in zip(arguments.seeds, runs, strict=True):
            run("train", CONFIG, "--seed", seed, "--run-dir", run_dir, **options)
        players = [f"{label}={','.join(map(str, runs))}", f"proxy={proxy}"]
        *results[label], proxies = tournament(players, arguments.episodes)["matches"]
    results["the proxy"] = [proxies, proxies]

    def cell(match: dict[str, Any]) -> str:
        return f"{match['return_mean']:.0f} ± {match['return_se'] or 0:.0f}"

    table = [["Player", "With itself", "With the proxy", "as cook 0", "as cook 1"]]
    table += [[name, *map(cell, [*pair, *pair[1]["by_seat"]])] for name, pair in results.items()]
    (folder / "study.json").write_text(json.dumps(results, indent=1))
    (folder / "study.md").write_text(as_markdown(table), encoding="utf-8")
    draw(results, f"{layout}, {arguments.learner}", folder / "study.png")
    print(f"{as_markdown(table)}\nthe figure is {folder / 'study.png'}")


if __name__ == "__main__":
    main()
