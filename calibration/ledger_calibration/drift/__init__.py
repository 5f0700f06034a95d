"""Drift detection: has a group's error rate risen above that of its own first weeks?"""
