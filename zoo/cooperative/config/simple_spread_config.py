"""Three particles cover three landmarks without colliding."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="mpe2.simple_spread_v4:parallel_env"),
    policy=dict(planning="joint", discount_factor=0.9),  # an episode has 25 steps
    eval=dict(every_env_steps=50_000, episodes=100),
    max_env_step=200_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
