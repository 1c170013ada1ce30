"""A limit on how much work strangers can cause."""

from collections.abc import Callable


class Allowance:
    """Up to `burst` at once, and after that one every `refill_s`."""

    def __init__(self, burst: int, refill_s: float, monotonic: Callable[[], float]) -> None:
        self._burst_s, self._refill_s, self._monotonic = burst * refill_s, refill_s, monotonic
        self._full_at_s = monotonic()

    @property
    def is_left(self) -> bool:
        return self._full_at_s + self._refill_s - self._monotonic() <= self._burst_s

    def spend(self) -> None:
        self._full_at_s = max(self._full_at_s, self._monotonic()) + self._refill_s
