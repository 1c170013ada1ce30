"""Running one part of the fault campaign from the command line."""

import logging
import tempfile
from pathlib import Path


def run_and_print(campaign, failures, **options):
    """Exits non-zero if any figure named in `failures` is not zero."""
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        figures = campaign(Path(folder), **options)
    for name, value in figures.items():
        print(f"{name:42}{value:>10,}")
    raise SystemExit(any(figures[name] for name in failures))
