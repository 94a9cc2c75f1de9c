"""Five jobs that ran out of memory: as reported, as fixed in plain PyTorch, and with flatbatch."""
