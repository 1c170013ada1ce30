"""What goes to the broker next, on one connection.

1. The current message of each retained topic, status first.
2. Control replies, which are not stored.
3. The outbox in order, never retained, so that it cannot overwrite anything newer. What is older than the connection
   is paced.

A topic that the broker refuses is set aside, and only probed, so that it holds up no other.
"""

import asyncio
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from ampcast_agent.delivery.connection import Connection
from ampcast_agent.store.outbox import Entry, Outbox
from ampcast_agent.timing.clock import real_s

_BATCH = 100
_MOST_REPLIES = 256
_FIRST_PROBE_S, _SLOWEST_PROBE_S = 1.0, 120.0
_HEADER_BYTES = 16


class Outgoing(NamedTuple):
    topic: str
    payload: bytes
    retain: bool
    entry_id: int | None = None


class Sender:
    def __init__(self, connection: Connection, outbox: Outbox, current: Mapping[str, Outgoing], backlog_per_s: float):
        self.refused: dict[str, tuple[Outgoing, str]] = {}
        """By topic: the message to probe with, and the broker's reason."""
        self._connection, self._outbox, self._current = connection, outbox, current
        self._loop = asyncio.get_running_loop()
        self._due = dict.fromkeys(sorted(current, key=_urgency))
        self._replies: deque[Outgoing] = deque(maxlen=_MOST_REPLIES)
        self._batch: deque[Entry] = deque()
        self._in_flight: dict[int, Outgoing] = {}
        self._cursor, self._exhausted = 0, False
        self._backlog_until = outbox.last_id
        self._gap_s, self._next_backlog_s = 1 / backlog_per_s, 0.0
        self._wake: asyncio.Handle | None = None
        self._progress_s = real_s()
        self._probe_gap_s, self._probe_s = _FIRST_PROBE_S, 0.0

    @property
    def idle(self) -> bool:
        """Whether the broker has answered for everything that it will take."""
        return self._exhausted and not (self._due or self._replies or self._batch or self._in_flight)

    @property
    def unanswered_s(self) -> float:
        return real_s() - self._progress_s if self._in_flight else 0.0

    def has_delivered(self, topic: str) -> bool:
        return topic not in self._due and all(each.topic != topic for each in self._in_flight.values())

    def current_changed(self, topic: str) -> None:
        self._due[topic] = None

    def reply(self, message: Outgoing) -> None:
        self._replies.append(message)

    def outbox_changed(self) -> None:
        self._exhausted = False

    def pump(self) -> None:
        """Send as much as the window and the pace allow."""
        while len(self._in_flight) < self._connection.window and not self._connection.ended.done():
            if (message := self._next()) is None:
                return
            if len(message.payload) + len(message.topic.encode()) + _HEADER_BYTES > self._connection.max_packet_bytes:
                self._refuse(message, "larger than its packet limit")
                continue
            if not self._in_flight:
                self._progress_s = real_s()
            self._in_flight[self._connection.publish(message.topic, message.payload, retain=message.retain)] = message

    def answered(self, number: int, refusal: str | None) -> None:
        message = self._in_flight.pop(number)
        self._progress_s = real_s()
        if refusal:
            self._refuse(message, refusal)
            return
        if message.entry_id is not None:
            self._outbox.acknowledge(message.entry_id)
        if self.refused.pop(message.topic, None):
            if message.topic in self._current and self._current[message.topic] is not message:
                self.current_changed(message.topic)
            self._batch.clear()
            self._cursor, self._exhausted, self._backlog_until = 0, False, self._outbox.last_id
            self._probe_gap_s, self._probe_s = _FIRST_PROBE_S, 0.0

    def probe(self) -> None:
        """Offer each refused topic one message again, less and less often."""
        if self.refused and not self._replies and real_s() >= self._probe_s:
            self._probe_s = real_s() + self._probe_gap_s
            self._probe_gap_s = min(2 * self._probe_gap_s, _SLOWEST_PROBE_S)
            for topic, (message, _) in self.refused.items():
                if topic in self._current:
                    self.current_changed(topic)
                else:
                    self._replies.append(message)
            self.pump()

    def _refuse(self, message: Outgoing, reason: str) -> None:
        self.refused.setdefault(message.topic, (message, reason))

    def _next(self) -> Outgoing | None:
        if self._due:
            topic = next(iter(self._due))
            del self._due[topic]
            return self._current[topic]
        return self._replies.popleft() if self._replies else self._next_stored()

    def _next_stored(self) -> Outgoing | None:
        if not self._batch and not self._exhausted:
            self._batch.extend(self._outbox.after(self._cursor, _BATCH))
            self._exhausted = not self._batch
        while self._batch:
            entry = self._batch[0]
            wanted = self._is_wanted(entry)
            if wanted and entry.id <= self._backlog_until and not self._pace_allows():
                return None
            self._cursor = self._batch.popleft().id
            if wanted and (payload := entry.payload()) is not None:
                return Outgoing(entry.topic, payload, False, entry.id)
            if wanted:
                self._outbox.drop(entry.id)
        if not self._exhausted:
            # A long run of refused rows is passed a batch at a time, with polls in between.
            self._wake_in(0)
        return None

    def _is_wanted(self, entry: Entry) -> bool:
        if entry.topic in self.refused or self._outbox.is_acknowledged(entry.id):
            return False
        current = self._current.get(entry.topic)
        if current and current.entry_id == entry.id:
            return False
        return all(each.entry_id != entry.id for each in self._in_flight.values())

    def _pace_allows(self) -> bool:
        """Messages go in bursts of a tenth of a second's worth."""
        now_s = self._loop.time()
        if self._next_backlog_s > now_s + 0.1:
            self._wake_in(self._next_backlog_s - now_s)
            return False
        self._next_backlog_s = max(self._next_backlog_s, now_s) + self._gap_s
        return True

    def _wake_in(self, delay_s: float) -> None:
        if self._wake is None:
            self._wake = self._loop.call_later(delay_s, self._woken)

    def _woken(self) -> None:
        self._wake = None
        self.pump()


def _urgency(topic: str) -> int:
    return ("status", "alert", "forecast", "history").index(topic.rpartition("/")[2])
