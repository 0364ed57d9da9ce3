"""Max-Cut solvers and an upper bound."""
