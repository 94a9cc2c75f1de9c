"""Uploading batches to a GPU. It goes through torch, which is imported only when needed."""
