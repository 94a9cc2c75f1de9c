"""What training frameworks need of a loader. ``flatbatch.hf`` is the public part."""
