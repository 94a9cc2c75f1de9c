"""Opening a ``Dataset`` of Hugging Face's. Only that imports pyarrow."""
