"""Humanoid with an agent for the upper body and one for the legs."""

from lzero_ma.cli import train_script
from lzero_ma.zoo.multiagent_mujoco.config import configs_for

main_config, create_config = configs_for("Humanoid-9|8", wide=True)

if __name__ == "__main__":
    train_script(main_config, create_config)
