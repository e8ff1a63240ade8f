"""LunarLander with continuous actions: one agent, through the same code as a team."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="LunarLanderContinuous-v3"),
    policy=dict(model=dict(hidden_size=96, latent_state_dim=48)),
    max_env_step=200_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
