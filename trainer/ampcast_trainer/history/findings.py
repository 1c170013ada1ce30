"""What an engineer should know of a history before training on it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ampcast.forecasting.cleaning import find_faults
from ampcast.forecasting.rolling import known_mean, known_median
from ampcast.grid import DAY_S, HOUR_S
from ampcast.series import Flags, Floats, History
from ampcast_trainer.sufficiency import is_signed

_SHIFT_WINDOW_DAYS = 7
_SMALLEST_SHIFT = 0.2
_SHIFT_ROUGHNESSES = 4

# Local clocks run up to two hours ahead of the sun, and the air is warmest about three hours after noon.
_USUAL_PEAK_HOURS = {"temperature_c": (12.0, 18.5), "irradiance_wm2": (10.0, 15.0)}


@dataclass(frozen=True)
class Stretch:
    start_s: int
    length_s: int


@dataclass(frozen=True)
class LevelShift:
    """Typical load in the weeks before and after."""

    time_s: int
    before: float
    after: float


@dataclass(frozen=True)
class FeederFindings:
    gaps: list[Stretch]
    trips: list[Stretch]
    stuck: list[Stretch]
    spikes: list[Stretch]
    shifts: list[LevelShift]


@dataclass(frozen=True)
class ShiftedClock:
    """A weather column whose daily peak falls at an hour when it cannot."""

    column: str
    peak_hour: float
    usual_hour: float


def examine(history: History, feeder: str) -> FeederFindings:
    """Trips, spikes and stuck values are those that training leaves out."""
    load = history.load[feeder]
    faults = find_faults(load, history.grid.per_hour, is_signed(load))
    gaps, trips, stuck, spikes = (
        _stretches(history, flags) for flags in (np.isnan(load), faults.trip, faults.stuck, faults.spike)
    )
    return FeederFindings(gaps, trips, stuck, spikes, _level_shifts(history, np.where(faults.doubted, np.nan, load)))


def shifted_clocks(history: History) -> list[ShiftedClock]:
    """Compares the phase of each column's daily wave with the sun's."""
    grid, found = history.grid, []
    for column, (earliest, latest) in _USUAL_PEAK_HOURS.items():
        days = _by_day(history.weather.get(column, np.zeros(0)), grid.per_day)
        whole = np.flatnonzero(~np.isnan(days).any(axis=1))
        if len(whole) < 3:
            continue
        starts_s = history.start_s + whole * DAY_S
        local_s = starts_s + np.array([grid.offset_s(time_s) for time_s in starts_s.tolist()])
        angles = 2 * np.pi * (local_s[:, None] + (np.arange(grid.per_day) + 0.5) * grid.step_s) / DAY_S
        waves = (days[whole] * np.exp(1j * angles)).sum(axis=1)
        peak_hour = float(np.angle(waves.sum()) / (2 * np.pi) * DAY_S / HOUR_S % 24)
        is_daily = abs(waves.sum()) > max(0.5 * np.abs(waves).sum(), 1e-6)
        if is_daily and not earliest <= peak_hour <= latest:
            found.append(ShiftedClock(column, peak_hour, (earliest + latest) / 2))
    return found


def _stretches(history: History, flags: Flags) -> list[Stretch]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2) * history.grid.step_s
    return [Stretch(history.start_s + start, stop - start) for start, stop in edges.tolist()]


def _by_day(values: Floats, per_day: int) -> Floats:
    return values[: len(values) // per_day * per_day].reshape(-1, per_day)


def _level_shifts(history: History, load: Floats) -> list[LevelShift]:
    """Steps in the daily mean that last, and that are sudden, unlike the seasons."""
    days = _by_day(load, history.grid.per_day)
    kept = np.flatnonzero(np.isnan(days).mean(axis=1) <= 0.5)
    week = _SHIFT_WINDOW_DAYS
    if len(kept) < 2 * week:
        return []
    daily = known_mean(days[kept])
    windows = sliding_window_view(daily, week)
    before, after = known_median(windows[:-week]), known_median(windows[week:])
    roughness = np.median(np.abs(daily[week:] - daily[:-week]))
    size = np.maximum(np.maximum(np.abs(before), np.abs(after)), np.abs(days[kept][~np.isnan(days[kept])]).mean() / 2)
    # Against the same weekdays a week earlier, every one of the next days has moved.
    moved = (windows[week:] - windows[:-week]) * np.sign(after - before)[:, None]
    lasting = np.abs(after - before) > np.maximum(_SMALLEST_SHIFT * size, _SHIFT_ROUGHNESSES * roughness)
    scores = np.where(lasting & (moved > np.abs(after - before)[:, None] / 4).all(axis=1), moved.mean(axis=1), 0)
    shifts = []
    while scores.max() > 0:
        day = int(scores.argmax())
        shifts.append(
            LevelShift(history.start_s + int(kept[day + week]) * DAY_S, float(before[day]), float(after[day]))
        )
        scores[max(day - week + 1, 0) : day + week] = 0
    return sorted(shifts, key=lambda shift: shift.time_s)
