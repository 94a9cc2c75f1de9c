"""The methods of ``Expr``, a file for each kind of op."""
