"""Telling a lost device, a stuck meter, no current and a trip apart."""

import math
from collections.abc import Sequence

from ampcast.messages.alert import Condition

NO_CURRENT_A = 0.5
_NOISE_SHARE = 0.002
_POLLS_TO_FAULT = 2
_POLLS_TO_RECOVER = 3
_LEAST_SILENCE_S = 60.0
_SLOWEST_POLL_S = 900.0


class MeterCheck:
    """A fault shows at once, but for a single odd poll. Recovery takes a few polls, so a bad link does not flap."""

    def __init__(self, stuck_s: float, resolution_a: float) -> None:
        self._stuck_s, self._resolution_a = stuck_s, resolution_a
        self._missed = self._normal = self._zeros = 0
        self._polled_s: float | None = None
        self._patience_s = _SLOWEST_POLL_S
        self._read = False
        self._still_since_s = 0.0
        self._ranges_a: list[tuple[float, float]] = []
        self.condition: Condition = "normal"

    def is_fresh(self, mono_s: float) -> bool:
        """False before the first reading, and when polls stop coming, answered or not."""
        return self._read and self._polled_s is not None and mono_s - self._polled_s <= self._patience_s

    def observe(self, mono_s: float, phases_a: Sequence[float | None], *, usable: bool, closed: bool | None) -> None:
        """`usable` says that the poll gave a load: every phase, and the direction if the feeder has one."""
        if self._polled_s is not None:
            self._patience_s = max(_LEAST_SILENCE_S, 3 * (mono_s - self._polled_s))
        self._polled_s = mono_s
        read_a = [abs(phase_a) for phase_a in phases_a if phase_a is not None and math.isfinite(phase_a)]
        if not usable or not read_a:
            self._missed, self._normal = self._missed + 1, 0
            if self._missed >= _POLLS_TO_FAULT:
                # Some relays mark currents as not available while the breaker is open.
                self.condition = "tripped" if closed is False else "lost"
            return
        self._missed, self._read = 0, True
        seen = self._classify(mono_s, read_a, closed)
        self._normal = self._normal + 1 if seen == "normal" else 0
        if seen != "normal" or self._normal >= _POLLS_TO_RECOVER:
            self.condition = seen

    def _classify(self, mono_s: float, phases_a: list[float], closed: bool | None) -> Condition:
        highest_a = max(phases_a)
        self._zeros = self._zeros + 1 if highest_a <= NO_CURRENT_A else 0
        if self._zeros:
            self._ranges_a = []
            if closed is None and self.condition == "tripped":
                return "tripped"  # One unread position does not undo what the breaker said.
            if closed is False:
                return "tripped"
            # Load passes through zero when generation takes over.
            return "no_current" if self._zeros >= _POLLS_TO_FAULT else "normal"
        noise_a = highest_a * _NOISE_SHARE
        band_a = max(noise_a, self._resolution_a)
        ranges_a = [
            (min(low_a, phase_a), max(high_a, phase_a))
            for (low_a, high_a), phase_a in zip(self._ranges_a, phases_a, strict=False)
        ]
        if not ranges_a or any(high_a - low_a > band_a * 1.001 for low_a, high_a in ranges_a):
            self._ranges_a, self._still_since_s = [(phase_a, phase_a) for phase_a in phases_a], mono_s
            return "normal"
        self._ranges_a = ranges_a
        # A coarse meter on a light feeder hides real movement, so it must stand still for as many times longer.
        if mono_s - self._still_since_s >= self._stuck_s * band_a / noise_a:
            return "stuck"
        return "normal"
