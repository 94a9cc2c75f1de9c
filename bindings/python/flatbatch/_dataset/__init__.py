"""``Dataset``, and the functions that make one."""
