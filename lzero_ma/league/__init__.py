"""Opponents, partners, curricula, populations and tournaments."""
