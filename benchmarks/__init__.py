"""Measurements of accuracy, robustness and cost. Run each from the project root, as `python -m benchmarks.NAME`."""
