"""One throw of rock-paper-scissors, by fictitious self-play."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="classic/rps-v2", kwargs=dict(max_cycles=1), observe="local"),
    policy=dict(
        # PettingZoo ends the game as a time limit, after which a learner would expect more throws.
        discount_factor=0,
    ),
    league=dict(opponents="fsp", every_env_steps=200, pool_size=200),
    eval=dict(episodes=100),
    max_env_step=20_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
