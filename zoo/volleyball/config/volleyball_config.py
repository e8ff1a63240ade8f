"""Two-a-side volleyball in generations, on a court that grows as rallies lengthen."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="volleyball:2v2"),
    policy=dict(discount_factor=0.98),
    league=dict(opponents="best", score_threshold=0.2),
    curriculum=dict(
        type="staged",
        tasks=dict(court=[4, 6, 8]),
        metric="episode_length",
        threshold=30,
        window=200,
    ),
    eval=dict(episodes=200),
    max_env_step=500_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
