"""Adds the chance of no current to a forecast of demand.

The models forecast a feeder that is in service. Where trips are common the low quantiles must allow for one, and
while one lasts the forecast expects it to go on as long as this site's trips have. At a site with no record of
trips, the forecast is what the feeder would carry if restored, until it has been dead for a day.
"""

import numpy as np

from ampcast.forecasting.rolling import last_where, trailing_mean
from ampcast.forecasting.windows import WINDOW_H, FeederSeries
from ampcast.quantities import MEDIAN, QUANTILE_LEVELS
from ampcast.series import Flags, Floats, Ints

_LONG_OUTAGE_H = 24
_LEVELS = np.array(QUANTILE_LEVELS)


def run_lengths(flags: Flags) -> Ints:
    """At each position, how long the flag has been up without a break."""
    position = np.arange(1, len(flags) + 1)
    return position - np.maximum.accumulate(np.where(flags, 0, position))


def time_dead(load: Floats, trip: Flags) -> tuple[Ints, Ints]:
    """At each position, in steps: how long the feeder had been dead at its latest reading, and that reading's age.

    A gap in the readings does not end an outage.
    """
    latest = last_where(~np.isnan(load))
    return run_lengths(trip[latest])[latest], np.arange(len(load)) - latest


def outage_chance(series: FeederSeries, origins: Ints, leads: int, outages_h: tuple[float, ...]) -> Floats:
    """`(origin, lead)`: the chance that the feeder carries no current."""
    per_hour, trip = series.per_hour, series.findings.trip
    if not trip.any():
        return np.zeros((len(origins), leads))
    dead_h, unseen_h = (steps / per_hour for steps in time_dead(series.load, trip))
    # One long outage says little about how often the next will come.
    short = np.where(np.isnan(series.load), np.nan, trip & (dead_h <= 8))
    usual = np.nan_to_num(trailing_mean(short, WINDOW_H * per_hour))[origins - 1, None]
    so_far_h = np.minimum(dead_h[origins - 1, None], WINDOW_H)
    until_h = so_far_h + unseen_h[origins - 1, None] + np.arange(1, leads + 1) / per_hour
    recorded_h = np.sort(outages_h)
    as_long, longer = (len(recorded_h) - np.searchsorted(recorded_h, hours) for hours in (so_far_h, until_h))
    lasting = (longer + (so_far_h >= _LONG_OUTAGE_H) * so_far_h / until_h) / (as_long + 1) * (so_far_h > 0)
    chance: Floats = lasting + (1 - lasting) * usual
    return chance


def with_outages(quantiles: Floats, chance: Floats, signed: bool) -> Floats:
    """The quantiles of a mixture: no current with that chance, and otherwise the forecast."""
    if not chance.any():
        return quantiles
    if signed:
        quantiles = quantiles.copy()
        quantiles[..., MEDIAN][chance > 0.5] = 0
        return np.sort(quantiles)
    level = (_LEVELS - chance[..., None]) / np.maximum(1 - chance[..., None], 1e-9)
    lowest = np.maximum(3 * quantiles[..., :1] - 2 * quantiles[..., 1:2], 0)
    known = np.concatenate([lowest, quantiles], axis=2)
    position = np.interp(level, [0, *QUANTILE_LEVELS], np.arange(len(_LEVELS) + 1))
    below = np.minimum(position.astype(np.int64), len(_LEVELS) - 1)
    low, high = (np.take_along_axis(known, at, 2) for at in (below, below + 1))
    return np.where(level > 0, np.minimum(low + (position - below) * (high - low), high), 0)
