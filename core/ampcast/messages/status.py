"""The `status` message, which is also the agent's will."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from ampcast.messages.envelope import Message, Probability, Time

Health = Literal["ok", "degraded", "failed"]
Link = Literal["up", "down", "unknown"]


class DeviceStatus(Struct, frozen=True, kw_only=True):
    """The link to one feeder's meter, or to the weather station."""

    link: Link
    last_read_at: Time | None = None
    error: str | None = None


class Backlog(Struct, frozen=True, kw_only=True):
    """What waits on the device for the broker."""

    messages: int = 0
    oldest_at: Time | None = None
    dropped: Annotated[int, Meta(description="Readings given up, in all, because the buffer was full.")] = 0


class ClockStatus(Struct, frozen=True, kw_only=True):
    """Whether the device's time can be believed."""

    trusted: Annotated[bool, Meta(description="False while the time is known to be wrong.")]
    synchronized: Annotated[bool | None, Meta(description="Whether a time service sets it; null if unknown.")] = None
    detail: str | None = None


class WeatherStatus(Struct, frozen=True, kw_only=True):
    """The weather feed."""

    provider: str
    age_s: Annotated[float | None, Meta(description="Since the last good fetch; null before the first.")] = None
    error: str | None = None


class Accuracy(Struct, frozen=True, kw_only=True):
    """One feeder's recent day-ahead error, beside that of "same as yesterday" on the same intervals."""

    intervals: int
    mae_a: float
    naive_mae_a: float
    coverage: Annotated[Probability | None, Meta(description="The share of intervals inside p10 to p90.")] = None


class UpdateOutcome(Struct, frozen=True, kw_only=True):
    """What came of the latest push or rollback."""

    time: Time
    outcome: Annotated[str, Meta(description="For example `active`, `refused` or `rolled_back`.")]
    model: str | None = None
    reason: str | None = None


class StatusMessage(Message, frozen=True, kw_only=True):
    """The agent's health. With `online` false it is the will or a farewell, and the details may be absent."""

    online: bool
    issued_at: Annotated[Time, Meta(description="In the will, when the connection was made.")]
    valid_until: Annotated[Time | None, Meta(description="With no newer status by then, the agent is lost.")] = None
    version: str | None = None
    timezone: str | None = None
    started_at: Time | None = None
    health: Health | None = None
    problems: Annotated[tuple[str, ...], Meta(description="One sentence for each thing that needs attention.")] = ()
    model: Annotated[str | None, Meta(description="The active bundle's id; null without one.")] = None
    previous_model: str | None = None
    trained_until: Time | None = None
    update: UpdateOutcome | None = None
    devices: Annotated[dict[str, DeviceStatus], Meta(description="By feeder id.")] = field(default_factory=dict)
    broker: Annotated[Link | None, Meta(description="The link to the broker, for reading on the device.")] = None
    forecast_at: Annotated[Time | None, Meta(description="When the last round of forecasts since the start ended.")] = (
        None
    )
    forecast_error: Annotated[str | None, Meta(description="Why that round had to fall back, if it did.")] = None
    backlog: Backlog | None = None
    clock: ClockStatus | None = None
    weather: WeatherStatus | None = None
    accuracy: Annotated[dict[str, Accuracy], Meta(description="By feeder id.")] = field(default_factory=dict)
    retraining_due: bool = False
    retraining_reason: str | None = None
