"""Laser tag against past selves, with prioritised replay of generated maps."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="lasertag:1v1"),
    policy=dict(discount_factor=0.97),
    league=dict(opponents="pfsp"),
    curriculum=dict(type="level_replay", tasks=dict(map_seed=dict(low=0, high=10**9))),
    eval=dict(episodes=20),
    max_env_step=1_000_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
