"""Turns fitted models into a bundle."""
