"""Ant with an agent for each leg."""

from lzero_ma.cli import train_script
from lzero_ma.zoo.multiagent_mujoco.config import configs_for

main_config, create_config = configs_for("Ant-4x2", wide=True)

if __name__ == "__main__":
    train_script(main_config, create_config)
