"""Users' Python code on the loader's threads: the op of ``map`` and the source of
``from_dataset``.
"""
