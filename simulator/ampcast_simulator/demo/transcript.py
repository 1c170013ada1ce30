"""The record of a run: what the meters showed, and what the subscriber received."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ampcast.messages.alert import AlertMessage
from ampcast.messages.catalogue import Published
from ampcast.messages.forecast import ForecastMessage
from ampcast.messages.reading import ReadingMessage
from ampcast.messages.status import StatusMessage

Slot = tuple[str, int]
"""A feeder and a time."""


class HeardAlert(NamedTuple):
    """`heard_s` is the end of the hour in which it came, so a notice is never overstated."""

    heard_s: float
    alert: AlertMessage


@dataclass
class Transcript:
    shown_a: dict[Slot, float] = field(default_factory=dict)
    readings: dict[Slot, ReadingMessage] = field(default_factory=dict)
    forecasts: dict[Slot, ForecastMessage] = field(default_factory=dict)
    """By origin, as first issued. A reissue has seen part of its first interval."""
    alerts: list[HeardAlert] = field(default_factory=list)
    """Those that changed a feeder's state or condition, in the order of issue."""
    latest_alert: dict[str, AlertMessage] = field(default_factory=dict)
    status: StatusMessage | None = None

    def add(self, messages: Iterable[Published], now_s: float) -> list[tuple[AlertMessage | None, AlertMessage]]:
        """Returns each alert that is news, with the one before it."""
        alerts = []
        for message in messages:
            match message:
                case ReadingMessage():
                    self.readings[message.feeder, int(message.time.timestamp())] = message
                case ForecastMessage():
                    slot = message.feeder, int(message.origin.timestamp())
                    held = self.forecasts.get(slot, message)
                    self.forecasts[slot] = min(held, message, key=lambda each: (not each.points, each.issued_at))
                case AlertMessage():
                    alerts.append(message)
                case StatusMessage():
                    self.status = message
        changes = []
        # After an outage the newest comes first, and the backlog follows.
        for alert in sorted(alerts, key=lambda each: each.issued_at):
            before = self.latest_alert.get(alert.feeder)
            if before is None or alert.issued_at > before.issued_at:
                self.latest_alert[alert.feeder] = alert
                if before is None or (alert.state, alert.condition) != (before.state, before.condition):
                    self.alerts.append(HeardAlert(now_s, alert))
                    changes.append((before, alert))
        return changes
