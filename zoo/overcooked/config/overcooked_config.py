"""Overcooked's cramped room by self-play. zoo/overcooked/study.py builds on it."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="overcooked:cramped_room"),
    policy=dict(
        discount_factor=0.98,
        shaping_weight=1.0,
        shaping_env_steps=100_000,
        # Two cooks who always take their best action can block each other for good.
        eval_temperature=0.7,
        model=dict(hidden_size=96, latent_state_dim=48, frame_stack_num=1),
    ),
    max_env_step=200_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
