"""What updating needs of the running service."""

from typing import Protocol

import msgspec


class Columns(msgspec.Struct, frozen=True):
    """Closed intervals from `start_s` on. None is unread, incomplete or declared out."""

    start_s: int
    load: dict[str, list[float | None]]
    weather: dict[str, list[float | None]]


class Host(Protocol):
    def subscribe(self, topic: str) -> None:
        """At QoS 1. Nothing happens while the broker is away."""

    def unsubscribe(self, topic: str) -> None: ...

    def publish(self, topic: str, payload: bytes, *, retain: bool) -> None:
        """At QoS 1, past the outbox. Nothing happens while the broker is away."""

    async def run_child(self, module: str, request: bytes, timeout_s: float) -> bytes:
        """What `python -m module` answers. Raises AmpcastError if it crashes, or overruns its time or memory."""

    def intervals(self, from_s: int, until_s: int) -> Columns: ...

    def left_out(self, feeder: str) -> list[tuple[float, float]]:
        """The spans that nothing may be learnt from."""

    def span_s(self) -> tuple[int, int] | None:
        """The start of the first stored interval and the end of the last closed one."""

    def model_changed(self) -> None:
        """Forecast again now, and publish the status."""
