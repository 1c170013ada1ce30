"""Reads history, fits the hybrids and reports on them."""
