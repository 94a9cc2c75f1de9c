"""The native library through ctypes, and the conversion of values to and from it."""
