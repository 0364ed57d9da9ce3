"""Carpentieri's infinite-population flow, its finite system and its discrete network."""
