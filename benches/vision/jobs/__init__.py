"""Each file here has a list called ``JOBS``, and is found by its name."""
