"""Whether the load has left the forecast's band, as it does after a transfer, and where that puts the band."""

import statistics
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ampcast.messages.forecast import ForecastMessage
from ampcast.quantities import MEDIAN

DEPARTURE_S = 900
_MINUTE_S = 60
_LEAST_MARGIN_SHARE = 0.1
_LARGEST_SCALE = 3.0


class Minute(NamedTuple):
    start_mono_s: float
    time_s: float
    load_a: float


class RecentLoad:
    """Minute means of an unbroken stretch of readings, up to the last quarter of an hour."""

    def __init__(self) -> None:
        self._minutes: deque[Minute] = deque()
        self._start_mono_s = self._start_s = self._sum_a = 0.0
        self._count = 0

    def add(self, mono_s: float, now_s: float, load_a: float) -> bool:
        """True when this reading closed a minute."""
        closes = self._count > 0 and mono_s - self._start_mono_s >= _MINUTE_S
        if closes:
            middle_s = self._start_s + _MINUTE_S / 2
            self._minutes.append(Minute(self._start_mono_s, middle_s, self._sum_a / self._count))
            while len(self._minutes) > 1 and mono_s - self._minutes[1].start_mono_s >= DEPARTURE_S:
                self._minutes.popleft()
        if closes or not self._count:
            self._start_mono_s, self._start_s, self._sum_a, self._count = mono_s, now_s, 0.0, 0
        self._sum_a, self._count = self._sum_a + load_a, self._count + 1
        return closes

    def forget(self) -> None:
        self._minutes.clear()
        self._count = 0

    @property
    def latest_a(self) -> float | None:
        return self._minutes[-1].load_a if self._minutes else None

    @property
    def quarter(self) -> Sequence[Minute]:
        """The minutes, once they span the whole time that a departure must last."""
        is_whole = self._minutes and self._start_mono_s - self._minutes[0].start_mono_s >= DEPARTURE_S
        return self._minutes if is_whole else ()


@dataclass(frozen=True)
class Band:
    """A row of quantiles for each interval from `start_s`."""

    start_s: float = 0.0
    step_s: int = 1
    rows: tuple[tuple[float, ...], ...] = ()

    def followed_by(self, forecast: ForecastMessage) -> "Band":
        """The forecast's band, led by a row for the interval before it, where the last minutes may lie.

        That row has the new forecast's level, and the step between the two intervals that this band expected.
        """
        origin_s, step_s = forecast.origin.timestamp(), forecast.step_s
        rows = tuple(point.quantiles for point in forecast.points)
        if not rows:
            return Band()
        before, first = self._rows_at(origin_s - step_s), self._rows_at(origin_s)
        rise_a = first[0][MEDIAN] - before[0][MEDIAN] if before and first else 0.0
        return Band(origin_s - step_s, step_s, (tuple(load_a - rise_a for load_a in rows[0]), *rows))

    def is_left_by(self, minutes: Sequence[Minute]) -> bool:
        """Whether every minute lies well outside p05 to p95, on the same side."""
        side = self._side(minutes[-1]) if minutes else 0
        return side != 0 and all(self._side(minute) == side for minute in minutes)

    def moved_to(self, minutes: Sequence[Minute]) -> "Band":
        """The band through the load of minutes that have left it."""
        measured_a = statistics.median(minute.load_a for minute in minutes)
        expected_a = statistics.median(
            min((row[MEDIAN] for row in self._rows_at(minute.time_s)), key=lambda load_a: abs(load_a - measured_a))
            for minute in minutes
        )
        # Transferred customers bring their own daily peak, so load scales. A ratio to a load near zero means nothing.
        if 0 < measured_a <= expected_a * _LARGEST_SCALE and all(row[0] >= 0 for row in self.rows[1:]):
            scale, shift_a = measured_a / expected_a, 0.0
        else:
            scale, shift_a = 1.0, measured_a - expected_a
        return replace(self, rows=tuple(tuple(load_a * scale + shift_a for load_a in row) for row in self.rows))

    def over(self, other: "Band") -> "Band":
        """The other band, with this one's rows for the intervals that both have."""
        own = (self._rows_at(other.start_s + index * other.step_s) for index in range(len(other.rows)))
        return replace(other, rows=tuple(rows[0] if rows else row for rows, row in zip(own, other.rows, strict=True)))

    def fading_into(self, other: "Band", whole_s: float) -> "Band":
        """This band for `whole_s`, and then over as long again a blend into another of the same intervals."""
        weights = (min(max(2 - index * self.step_s / whole_s, 0), 1) for index in range(len(self.rows)))
        rows = zip(weights, self.rows, other.rows, strict=True)
        return replace(self, rows=tuple(_blend(others, own, weight) for weight, own, others in rows))

    def is_heavier_than(self, other: "Band") -> bool:
        """Whether its medians are well above those of another band over the same intervals."""
        own_a, other_a = (sum(abs(row[MEDIAN]) for row in band.rows) for band in (self, other))
        return own_a > other_a * (1 + _LEAST_MARGIN_SHARE)

    def _side(self, minute: Minute) -> int:
        """1 well above the band, -1 well below, otherwise 0. The band is of interval means, and minutes swing more."""
        rows = self._rows_at(minute.time_s)
        if not rows:
            return 0
        low_a, high_a = min(row[0] for row in rows), max(row[-1] for row in rows)
        margin_a = max((rows[0][-1] - rows[0][0]) / 4, abs(rows[0][MEDIAN]) * _LEAST_MARGIN_SHARE)
        return (minute.load_a > high_a + margin_a) - (minute.load_a < low_a - margin_a)

    def _rows_at(self, time_s: float) -> tuple[tuple[float, ...], ...]:
        """The quantiles if load steps on the interval's edge, and if it ramps; either is no departure."""
        position = (time_s - self.start_s) / self.step_s
        if not 0 <= position < len(self.rows):
            return ()
        last = len(self.rows) - 1
        middle = min(max(position - 0.5, 0), last)
        before, after = self.rows[int(middle)], self.rows[min(int(middle) + 1, last)]
        return self.rows[int(position)], _blend(before, after, middle % 1)


def _blend(first: tuple[float, ...], second: tuple[float, ...], share: float) -> tuple[float, ...]:
    return tuple(a + (b - a) * share for a, b in zip(first, second, strict=True))
