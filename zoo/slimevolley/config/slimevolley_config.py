"""Slime Volleyball by self-play. It is evaluated against, never trained on, the built-in player."""

from easydict import EasyDict

main_config = EasyDict(
    env=dict(env_id="slimevolley:1v1", kwargs=dict(repeat=3)),
    # Mixing its moves gains nothing against a player that does not adapt, and costs points.
    policy=dict(discount_factor=0.98, eval_temperature=0.0),
    league=dict(opponents="self", evaluate_against=["builtin"]),
    eval=dict(every_env_steps=50_000),
    max_env_step=700_000,
)
create_config = EasyDict(policy=dict(type="sampled_efficientzero"))

if __name__ == "__main__":
    from lzero_ma.cli import train_script

    train_script(main_config, create_config)
