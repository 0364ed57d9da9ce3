"""The Graph type, random graphs and file readers."""
