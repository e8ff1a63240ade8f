"""Hopper in the keys of LightZero's multi-agent proposal."""

from easydict import EasyDict

envs = dict(collector_env_num=8, evaluator_env_num=3)
body = dict(env_name="Hopper-v2", scenario="Hopper-v2", agent_conf="3x1", agent_obsk=2)
model = dict(
    multi_agent=True,
    agent_num=3,
    agent_observation_shape=4,
    global_observation_shape=11,
    action_space_size=1,
    continuous_action_space=True,
    num_of_sampled_actions=20,
    model_type="mlp",
    lstm_hidden_size=256,
    latent_state_dim=256,
    self_supervised_learning_loss=True,
    res_connection_in_dynamics=True,
    norm_type=None,
)
main_config = EasyDict(
    exp_name="runs/proposal_hopper",
    env=dict(
        **body,
        **envs,
        add_agent_id=False,
        episode_limit=1000,
        continuous=True,
        manually_discretization=False,
        n_evaluator_episode=3,
        manager=dict(shared_memory=False),
    ),
    policy=dict(
        **envs,
        model=model,
        cuda=True,
        multi_agent=True,
        use_priority=False,
        ssl_loss_weight=0,
        policy_entropy_loss_weight=0.005,
        ignore_done=False,
        env_type="not_board_games",
        game_segment_length=200,
        update_per_collect=200,
        batch_size=256,
        discount_factor=0.997,
        optim_type="AdamW",
        lr_piecewise_constant_decay=False,
        learning_rate=0.003,
        grad_clip_value=0.5,
        num_simulations=50,
        reanalyze_ratio=0.0,
        n_episode=8,
        eval_freq=2000,
        replay_buffer_size=10**6,
    ),
)
create_config = EasyDict(
    env=dict(type="multiagent_mujoco_lightzero", import_names=["zoo.multiagent_mujoco.envs.env"]),
    env_manager=dict(type="base"),
    policy=dict(type="sampled_efficientzero_ma", import_names=["lzero.policy.sez_ma"]),
)

if __name__ == "__main__":
    from lzero_ma.entry import train_sez_independent_mamujoco

    train_sez_independent_mamujoco([main_config, create_config], seed=0, max_env_step=100_000)
