"""Prints a digest of what flatbatch does in thousands of cases, to compare two builds."""
