"""Fitness functions and noise."""
