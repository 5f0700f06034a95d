"""Calibration statistics for many groups at once: arrays in, frozen dataclasses out.

Nothing here reads a file, a clock or a config. Groups are numbered from 0, scores are fractions,
and NaN means unknown.
"""
