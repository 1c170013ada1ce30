"""What can be believed of each feeder and site right now, and which comes first."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from ampcast.messages.alert import AlertMessage, AlertState
from ampcast.messages.status import StatusMessage
from ampcast_console.board import CLOCK_TOLERANCE_S, FeederNews, SiteNews, Snapshot
from ampcast_console.wording import phrases, when, zone_or_utc

ShownState = Literal[AlertState, "stale"]
STATES: tuple[ShownState, ...] = ("overload", "warning", "watch", "stale", "unknown", "clear")
MARKS: dict[ShownState, str] = dict(zip(STATES, "■▲◆✕?·", strict=True))

_LEAST_READING_LIFE_S = 180


@dataclass(frozen=True, slots=True)
class FeederRow:
    site: str
    feeder: str
    zone: ZoneInfo
    news: FeederNews
    state: ShownState
    stale_because: str | None
    load_a: float | None
    """None unless a reading is fresh."""
    is_forecast_fresh: bool

    @property
    def alert(self) -> AlertMessage | None:
        return self.news.alert

    @property
    def note(self) -> str:
        if self.stale_because:
            return f"{self.stale_because}; was {self.alert.state}" if self.alert else self.stale_because
        if self.alert is None:
            return "no alert received"
        is_qualified = self.alert.doubtful and self.state != "unknown"
        return ("doubtful: " if is_qualified else "") + phrases(self.alert.reasons)

    @property
    def has_fault(self) -> bool:
        return self.state != "stale" and self.alert is not None and self.alert.condition != "normal"

    def brief(self, now_s: float) -> str:
        """The note, and when the risk begins, which may be a day before the peak."""
        if self.state == "stale" or self.alert is None or self.alert.expected_at is None:
            return self.note
        start = f"{'since' if self.state == 'overload' else 'from'} {when(self.alert.expected_at, self.zone, now_s)}"
        return f"{self.note}; {start}" if self.note else start

    @property
    def rank(self) -> tuple[int, float, float]:
        """A warning that has gone stale keeps its place, since nothing says that it has ended."""
        alert = self.alert
        if alert is None:
            return STATES.index(self.state), 0.0, 0.0
        share = abs(alert.peak_a or 0) / alert.limit_a if alert.limit_a else 0.0
        urgency = 1.0 if self.state == "unknown" and self.has_fault else round(alert.probability or 0, 2)
        return min(STATES.index(self.state), STATES.index(alert.state)), -urgency, -share


@dataclass(frozen=True, slots=True)
class SiteRow:
    site: str
    zone: ZoneInfo
    status: StatusMessage | None
    stale_because: str | None
    feeders: list[FeederRow]

    @property
    def state(self) -> ShownState:
        if self.stale_because:
            return "stale"
        return min((row.state for row in self.feeders), key=STATES.index, default="unknown")

    @property
    def rank(self) -> tuple[int, float, float]:
        return min([(STATES.index(self.state), 0.0, 0.0), *(row.rank for row in self.feeders)])

    @property
    def note(self) -> str:
        if self.stale_because:
            return self.stale_because
        counts = Counter(row.state for row in self.feeders)
        notes = [f"{counts[state]} {state}" for state in STATES if counts[state] and state != "clear"]
        if self.status and self.status.health not in ("ok", None):
            notes.append(f"device {self.status.health}")
        return ", ".join(notes)


def site_rows(snapshot: Snapshot, now_s: float) -> list[SiteRow]:
    """Worst first."""
    rows = [site_row(snapshot, name, now_s) for name in sorted(snapshot.sites)]
    return sorted(rows, key=lambda row: row.rank)


def feeder_rows(sites: list[SiteRow]) -> list[FeederRow]:
    """Worst first."""
    return sorted((row for site in sites for row in site.feeders), key=lambda row: row.rank)


def site_row(snapshot: Snapshot, name: str, now_s: float) -> SiteRow:
    site = snapshot.sites[name]
    zone = _zone(site)
    silence = "no link to the broker" if snapshot.link_problem else _silence(site.status, now_s)
    rows = [_feeder_row(name, feeder, zone, site.feeders[feeder], silence, now_s) for feeder in sorted(site.feeders)]
    return SiteRow(name, zone, site.status, silence, rows)


def _zone(site: SiteNews) -> ZoneInfo:
    from_history = next((news.history.timezone for news in site.feeders.values() if news.history), None)
    return zone_or_utc((site.status and site.status.timezone) or from_history)


def _silence(status: StatusMessage | None, now_s: float) -> str | None:
    if status is None:
        return "no status from the agent"
    if not status.online:
        return "agent offline"
    if status.issued_at.timestamp() > now_s + CLOCK_TOLERANCE_S:
        return "agent's clock is ahead"
    if _is_valid(status.issued_at, status.valid_until, now_s):
        return None
    return "agent's clock is wrong" if status.clock and not status.clock.trusted else "agent silent"


def _is_valid(issued_at: datetime, valid_until: datetime | None, now_s: float) -> bool:
    return valid_until is not None and issued_at.timestamp() - CLOCK_TOLERANCE_S <= now_s <= valid_until.timestamp()


def _feeder_row(
    site: str, feeder: str, zone: ZoneInfo, news: FeederNews, silence: str | None, now_s: float
) -> FeederRow:
    alert, forecast, reading = news.alert, news.forecast, news.reading
    has_lapsed = alert is not None and not _is_valid(alert.issued_at, alert.valid_until, now_s)
    stale_because = silence or ("alert out of date" if has_lapsed else None)
    load_a = None
    if reading and not silence:
        age_s = now_s - reading.time.timestamp() - reading.span_s
        if -CLOCK_TOLERANCE_S <= age_s <= max(_LEAST_READING_LIFE_S, 3 * reading.span_s):
            load_a = reading.amps
    return FeederRow(
        site,
        feeder,
        zone,
        news,
        "stale" if stale_because else alert.state if alert else "unknown",
        stale_because,
        load_a,
        not silence and forecast is not None and _is_valid(forecast.issued_at, forecast.valid_until, now_s),
    )
