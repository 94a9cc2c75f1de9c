"""Processes that run users' code. ``pool.py`` is the place to start."""
