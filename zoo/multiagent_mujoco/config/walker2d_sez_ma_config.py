"""Walker2d with an agent for each leg."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="mamujoco:Walker2d-2x3", observe="state"),
    policy=dict(
        multi_agent=True,
        lr_decay_env_steps=500_000,
        model=dict(hidden_size=96, latent_state_dim=48),
    ),
    eval=dict(every_env_steps=50_000),
    max_env_step=500_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
