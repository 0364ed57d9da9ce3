"""Plain NumPy results and their statistics. Nothing here imports JAX."""
