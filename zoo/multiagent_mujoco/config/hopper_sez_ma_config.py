"""Hopper with an agent for each of its three joints."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="mamujoco:Hopper-3x1", observe="state"),
    policy=dict(multi_agent=True),
    eval=dict(every_env_steps=50_000),
    max_env_step=500_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
