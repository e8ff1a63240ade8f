"""Every option of a run. docs/options.md is generated from these declarations."""

from dataclasses import dataclass
from typing import Any

from lzero_ma.config.league import CurriculumConfig, LeagueConfig, PartnersConfig, PopulationConfig
from lzero_ma.config.option import group, option, options_of
from lzero_ma.config.policy import ALGORITHMS, PolicyConfig, algorithm_module
from lzero_ma.configs.presets import PRESETS


@dataclass(frozen=True)
class EnvConfig:
    env_id: str = option("", "A Gymnasium id, `mamujoco:Hopper-3x1` or `package.module:factory`.")
    kwargs: dict[str, Any] = option({}, "Keyword arguments of the environment.")
    observe: str = option(
        None,
        "`state`: own observation, global state and id. `local`: own observations and id only. "
        "None: `state` for one team whose environment has a `state()` of at most 4,096 numbers.",
        choices=("state", "local"),
    )
    teams: tuple[tuple[str, ...], ...] | None = option(
        None, "The agents' names on each side. None: the environment's own `teams`, or a guess."
    )
    common_reward: bool = option(False, "Pay every agent the sum of its team's rewards.")
    max_episode_steps: int = option(
        10_000, "A time limit on top of the environment's own, so that episodes end.", 1, 10**7
    )
    action_bins: int | None = option(
        None, "Search each continuous action over this many even steps, ends included.", 2, 1000
    )
    collector_env_num: int = option(
        20, "Environments that collect side by side. With 1, no two are ever open at once.", 1, 4096
    )


@dataclass(frozen=True)
class EvalConfig:
    every_env_steps: int = option(20_000, "Env steps between evaluations.", 1, 10**12)
    episodes: int = option(10, "Episodes in an evaluation.", 1, 100_000)
    seed: int = option(
        1_000_000, "Seed of the first of them; training never uses seeds this low.", 0, 10**9
    )
    stop_return: float | None = option(
        None, "Training ends once an evaluation reaches this return.", -1e300, 1e300, free=True
    )

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.episodes)


@dataclass(frozen=True)
class WorkersConfig:
    backend: str = option(
        "local", "Processes on this machine, or Ray's.", choices=("local", "ray"), free=True
    )
    address: str | None = option(
        None,
        "The Ray cluster to join: `HOST:PORT`, or `auto`. None: start one on this machine.",
        when={"workers.backend": ("ray",)},
        free=True,
    )
    count: int = option(
        None,
        "Processes that collect and reanalyse beside the learner. None: half of the cores that "
        "the process may use, up to 8; but 1 on Ray, with images, a board game or your own model. "
        "An update uses up to 8 threads, on the cores that they leave idle. 0 keeps the whole "
        "run on one.",
        0,
        1024,
        free=True,
    )
    threads: int = option(
        1, "Threads that each compiled search uses.", 1, 1024, free=True, search=True
    )


@dataclass(frozen=True)
class LogConfig:
    every_env_steps: int = option(5000, "Env steps between `collect` and `learn` rows.", 1, 10**12)
    checkpoint_minutes: float = option(2.0, "Minutes between checkpoints.", 0, 10**6, free=True)
    video: str | None = option(
        None, "At the end, record an episode in this format.", choices=("gif", "mp4"), free=True
    )
    wandb: bool = option(
        False, "Also log to Weights & Biases; needs the extra `[wandb]`.", free=True
    )
    progress: bool = option(True, "Show a progress bar.", free=True)


@dataclass(frozen=True)
class Config:
    preset: str = option("default", "A named set of options to start from.", choices=tuple(PRESETS))
    seed: int = option(0, "Fixes the whole run.", 0, 2**63 - 1)
    max_env_step: int = option(
        500_000, "Training ends with the round that reaches this.", 1, 10**12, free=True
    )
    max_minutes: float | None = option(
        None, "Or after this much time, summed over resumptions.", 0, 10**7, free=True
    )
    device: str = option(
        "auto",
        "`cpu`, `cuda` or `cuda:N`. `auto` is the CPU: a GPU is used only on request.",
        free=True,
    )
    env: EnvConfig = group(EnvConfig)
    policy: PolicyConfig = group(PolicyConfig)
    league: LeagueConfig = group(LeagueConfig)
    curriculum: CurriculumConfig = group(CurriculumConfig)
    partners: PartnersConfig = group(PartnersConfig)
    population: PopulationConfig = group(PopulationConfig)
    eval: EvalConfig = group(EvalConfig)
    workers: WorkersConfig = group(WorkersConfig)
    log: LogConfig = group(LogConfig)

    @property
    def round_steps(self) -> int:
        """Env steps between two hand-overs of weights."""
        return self.env.collector_env_num * self.policy.game_segment_length


POLICY_CONFIGS = {name: algorithm_module(name, "config").Config for name in ALGORITHMS}
OPTIONS = options_of(Config)
for _own in POLICY_CONFIGS.values():
    _users = tuple(name for name in ALGORITHMS if POLICY_CONFIGS[name] is _own)
    OPTIONS |= options_of(_own, "policy.", {"policy.type": _users}) | OPTIONS
# Options of earlier releases, with what to do instead. A run that began with one still resumes.
_FIXED = """policy.policy_lr_scale policy.stale_target_weight policy.unroll_decay
    policy.value_loss_weight policy.reward_loss_weight policy.termination_loss_weight
    policy.policy_loss_weight policy.priority_prob_alpha policy.priority_prob_beta
    policy.prior_weight policy.root_noise_weight policy.root_dirichlet_alpha policy.pb_c_base
    policy.ppo.clip policy.ppo.minibatches policy.ppo.gae_lambda policy.ppo.initial_std
    policy.ppo.chunk_length league.pfsp_exponent curriculum.temperature
    curriculum.staleness_weight population.mutation policy.value_noise_weight"""
RETIRED = dict.fromkeys(_FIXED.split(), "leave it out; CHANGELOG.md gives its fixed value") | {
    "policy.opening_env_steps": "it lasts 60,000 env steps, or none with random_env_steps=0",
    "policy.fresh_env_steps": "leave it out, as its mechanism is gone",
    "policy.value_target": "policy.td_steps=0 takes rollouts, and more takes real rewards",
    "policy.rollout_steps": "policy.td_steps=0 takes rollouts of three steps",
    "policy.discount_warmup_env_steps": "the discount rises unless you give discount_factor",
    "policy.random_action_share": "policy.random_env_steps=0 turns random play off",
    "policy.ppo.entropy_weight": "use policy.policy_entropy_weight",
    "league.promotion_episodes": "a try for promotion plays eval.episodes, and at least 40",
    "population.episodes": "use eval.episodes",
    "curriculum.stages": "list each stage's values in curriculum.tasks",
}
