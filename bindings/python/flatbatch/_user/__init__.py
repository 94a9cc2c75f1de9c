"""Users' Python code on the loader's threads, for ``map`` and ``from_dataset``."""
