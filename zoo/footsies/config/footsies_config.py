"""Footsies up a ladder. It needs `pip install footsies-gym`, which downloads the game's binary.

This config has not been run.
"""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="footsiesgym:make", collector_env_num=4),
    league=dict(
        opponents="ladder",
        scripted=["noop", "lzero_ma.zoo.footsies.opponents:retreat", "random"],
        stop_pool_size=5,
    ),
    max_env_step=5_000_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
