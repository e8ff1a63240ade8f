"""Level-based foraging: two agents who can lift a food only together, and share its reward."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="Foraging-8x8-2p-2f-coop-v3", common_reward=True),
    policy=dict(
        planning="joint",
        discount_factor=0.9,  # episodes are short
        eval_temperature=1,  # two agents who both hold still would do so for ever
        # Each agent sees the whole field, and rewards are too rare to fill many bins.
        model=dict(frame_stack_num=1, value_support_size=11),
    ),
    eval=dict(every_env_steps=50_000, episodes=100),
    max_env_step=500_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
