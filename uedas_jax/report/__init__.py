"""Figures, tables and exports, from results alone."""
