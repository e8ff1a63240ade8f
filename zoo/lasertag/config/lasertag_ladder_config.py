"""Laser tag up a ladder: three scripted opponents, then frozen selves."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="lasertag:1v1"),
    policy=dict(discount_factor=0.97),
    league=dict(opponents="ladder", scripted=["noop", "retreat", "random"], stop_pool_size=5),
    curriculum=dict(type="random", tasks=dict(map_seed=dict(low=0, high=10**9))),
    eval=dict(episodes=20),
    max_env_step=10_000_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
