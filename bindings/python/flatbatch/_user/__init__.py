"""Runs users' Python code, on the loader's threads or in worker processes."""
