"""From a dataset and columns to a native loader. ``Loader`` and ``Dataset.column`` build on it."""
