"""Overcooked's cramped room by self-play. zoo/overcooked/study.py builds on it."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="overcooked:cramped_room"),
    policy=dict(shaping_weight=1.0, shaping_env_steps=200_000, model=dict(frame_stack_num=1)),
    max_env_step=400_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
