"""Expressions, which describe how a column is made."""
