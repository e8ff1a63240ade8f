"""Connect four by self-play."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="classic/connect_four-v3"),
    policy=dict(batch_size=128),
    league=dict(opponents="self"),
    eval=dict(episodes=100),
    max_env_step=500_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
