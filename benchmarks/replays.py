"""`ampcast train` on the first three quarters of a set, and `ampcast backtest` on the last."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import click
import polars as pl

from ampcast.clean_table import write_clean_table
from ampcast.quantities import QUANTILE_NAMES
from ampcast.series import Floats
from benchmarks.public_sets import PublicSet

AMPCAST = (sys.executable, "-m", "ampcast")


def run(*command: object) -> str:
    """What the command printed. Its errors are shown only if it fails."""
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"{' '.join(words)} exited {done.returncode}:\n{done.stderr[-3000:]}")
    return done.stdout


def replayed(public: PublicSet, folder: Path, train_options: Sequence[str] = ()) -> dict[str, Floats]:
    """By feeder, `(origin, lead, quantile)` from every origin since the cut. What the folder has is not made again."""
    history, grid = public.history, public.history.grid
    bundle, table = folder / "model" / "model.ampcast", folder / "backtest.csv"
    if bundle.exists():
        click.echo(f"Reusing {bundle}{', whatever options it was trained with' if train_options else ''}", err=True)
    else:
        folder.mkdir(parents=True, exist_ok=True)
        write_clean_table(folder / "train.csv", history.between(history.start_s, public.cut_s))
        place = ["--timezone", grid.timezone, *(["--country", public.country] if public.country else [])]
        options = [*place, "--step", grid.step_s // 60, "--out", bundle.parent, *train_options]
        run(*AMPCAST, "train", folder / "train.csv", *options)
    if not table.exists() or table.stat().st_mtime < bundle.stat().st_mtime:
        partial = folder / "backtest.partial.csv"
        run(*AMPCAST, "backtest", bundle, public.path, "--from", grid.local(public.cut_s).isoformat(), "--out", partial)
        partial.replace(table)
    rows = pl.read_csv(table, columns=["feeder", "origin", "lead", *QUANTILE_NAMES])
    origins = history.length - history.index(public.cut_s)
    if rows.filter(lead=1).height != origins * len(history.load):
        raise click.ClickException(f"{table} is not a backtest of the last quarter of {public.path}; delete it")
    shape = (origins, -1, len(QUANTILE_NAMES))
    return {name: rows.filter(feeder=name).select(QUANTILE_NAMES).to_numpy().reshape(shape) for name in history.load}
