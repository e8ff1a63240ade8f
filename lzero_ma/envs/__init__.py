"""Gymnasium and PettingZoo environments in one batched form: padded arrays and masks."""
