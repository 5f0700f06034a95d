"""Seeded simulations with known truth, run through the real pipeline."""
