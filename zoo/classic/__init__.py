"""PettingZoo's board games and rock-paper-scissors, which need no adapter."""
