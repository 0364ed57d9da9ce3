"""Sweeps, stored results, calibration and the papers' experiments."""
