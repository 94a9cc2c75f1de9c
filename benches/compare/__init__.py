"""flatbatch beside other loaders. Run it with ``scripts/compare``."""
