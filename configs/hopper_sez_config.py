"""Gymnasium's Hopper: one agent drives the whole body."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="Hopper-v5"),
    policy=dict(),
    max_env_step=500_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
