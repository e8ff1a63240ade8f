"""Chess. It shows that 4,672 masked actions run; two cores will not learn the game."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="classic/chess-v6", max_episode_steps=200),
    policy=dict(batch_size=64),
    league=dict(opponents="self"),
    max_env_step=100_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
