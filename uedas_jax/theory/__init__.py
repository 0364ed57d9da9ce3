"""Bounds, parameter sizing, exact chains and rare events."""
