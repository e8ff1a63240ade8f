"""Level-based foraging: two agents who can lift a food only together, and share its reward."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="Foraging-8x8-2p-2f-coop-v3", common_reward=True),
    # Episodes are short, and two agents who both hold still would do so for ever.
    policy=dict(planning="joint", discount_factor=0.9, eval_temperature=1),
    eval=dict(every_env_steps=50_000, episodes=100),
    max_env_step=500_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
