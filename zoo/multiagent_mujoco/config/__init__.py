"""A config script for each body. The Hopper's is written out, as the one to copy."""

from easydict import EasyDict


def configs_for(body: str, wide: bool = False) -> tuple[EasyDict, EasyDict]:
    """`main_config` and `create_config`, on the default recipe. `wide` is twice as wide."""
    model = dict(hidden_size=256, latent_state_dim=128) if wide else dict()
    main_config = EasyDict(
        env=dict(env_id=f"mamujoco:{body}", observe="state"),
        policy=dict(multi_agent=True, model=model),
        eval=dict(every_env_steps=50_000),
        max_env_step=500_000,
    )
    return main_config, EasyDict(policy=dict(type="sampled_efficientzero"))
