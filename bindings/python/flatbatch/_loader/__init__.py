"""``Loader``: its public methods, passes, ranks and saved state."""
