"""What a simulated device can do instead of answering properly."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Drop:
    """No reply."""


@dataclass(frozen=True)
class Delay:
    """The values as they were when asked, sent late. The unit's later replies queue behind this one."""

    seconds: float


@dataclass(frozen=True)
class Garble:
    """One flipped bit. On Modbus TCP it falls in the header, since TCP's checksum guards the values there."""


@dataclass(frozen=True)
class Refuse:
    """An exception reply. The default is a gateway's report of a silent unit."""

    code: int = 0x0B


@dataclass(frozen=True)
class Hangup:
    """The connection is closed. On a serial line this is a drop."""


Fault = Drop | Delay | Garble | Refuse | Hangup
