"""Policies that act, and the learners that train them."""
