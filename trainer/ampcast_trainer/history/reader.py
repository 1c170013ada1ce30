"""History files in, load and weather on the site's grid out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ampcast.clean_table import TIME_COLUMN, parse_header
from ampcast.quantities import WEATHER_COLUMNS, Unit
from ampcast.series import History
from ampcast_trainer.history.options import ReadOptions
from ampcast_trainer.history.records import Records


def read_history(paths: Sequence[Path], options: ReadOptions) -> Records:
    """Read clean tables. Where they overlap, the later one wins."""
    grid, units = options.grid, dict[str, Unit]()
    merged: History | None = None
    for path in (*paths, *options.weather_paths):
        table = pd.read_csv(path, float_precision="round_trip")
        times_s = pd.to_datetime(table.pop(TIME_COLUMN), utc=True).dt.as_unit("s").astype("int64").to_numpy()
        start_s = grid.floor(times_s.min())
        means = table.groupby((times_s - start_s) // grid.step_s).mean()
        means = means.reindex(np.arange(means.index.max() + 1))
        weather = {name: means.pop(name).to_numpy() for name in WEATHER_COLUMNS if name in means}
        load = {}
        for header in means:
            feeder, unit = parse_header(str(header))
            load[feeder] = means[header].to_numpy()
            units[feeder] = (options.overrides.unit or unit) if unit == "unknown" else unit
        history = History(grid, start_s, load, weather)
        merged = history.over(merged) if merged else history
    assert merged is not None
    return Records(merged, units, dict.fromkeys(units, "interval means"))
