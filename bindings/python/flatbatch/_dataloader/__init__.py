"""``DataLoader``: torch's interface, over native loaders and worker processes."""
