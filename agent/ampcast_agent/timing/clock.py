"""The machine's clocks, and a stand-in that moves only when told."""

import os
import time
from pathlib import Path
from typing import Protocol

# systemd-timesyncd, the time service of Raspberry Pi OS and Debian, makes this file at its first answer after boot.
# The kernel's own flag needs adjtimex, which a hardened unit may not call.
_SYNCHRONIZED = Path("/run/systemd/timesync/synchronized")
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Clock(Protocol):
    boot_id: str
    """Monotonic times compare only within one boot."""

    def monotonic(self) -> float: ...

    def wall(self) -> float: ...

    def synchronized(self) -> bool | None:
        """Whether a time service has set the clock since boot; None where that cannot be told."""


class SystemClock:
    monotonic = staticmethod(time.monotonic)
    wall = staticmethod(time.time)

    def __init__(self) -> None:
        self.boot_id = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else os.urandom(8).hex()

    def synchronized(self) -> bool | None:
        return _SYNCHRONIZED.exists() if _SYNCHRONIZED.parent.exists() else None


class SteppedClock:
    def __init__(self, wall_s: float, *, is_synchronized: bool | None = None) -> None:
        self.boot_id = os.urandom(8).hex()
        self.is_synchronized = is_synchronized
        self._boot_s = wall_s
        self._monotonic_s = 0.0

    def monotonic(self) -> float:
        return self._monotonic_s

    def wall(self) -> float:
        return self._boot_s + self._monotonic_s

    def synchronized(self) -> bool | None:
        return self.is_synchronized

    def advance(self, seconds: float) -> None:
        self._monotonic_s += seconds

    def jump(self, seconds: float) -> None:
        """Set the wall clock by this much, with no time passing."""
        self._boot_s += seconds


def real_s() -> float:
    """The kernel's count of elapsed time, to 10 ms. For deadlines on other programs, which no fast clock speeds up."""
    return os.times().elapsed
