"""Ant with an agent for each pair of legs."""

from lzero_ma.cli import train_script
from lzero_ma.zoo.multiagent_mujoco.config import configs_for

main_config, create_config = configs_for("Ant-2x4", wide=True)

if __name__ == "__main__":
    train_script(main_config, create_config)
