"""What travels under `control/`: signed orders and their chunks, the agent's answers, and pulled history."""

import hashlib
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from ampcast.messages.envelope import Message, StepSeconds, Time
from ampcast.messages.topics import site_topic
from ampcast.printable import printable

Sha256 = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
Label = Annotated[str, Meta(max_length=200)]
EpochSeconds = Annotated[int, Meta(ge=0, le=2**35)]
Counter = Annotated[int, Meta(ge=0, le=2**53)]

Result = Literal["receiving", "checking", "active", "unchanged", "rolled_back", "refused", "withdrawn"]
Cause = Literal[
    "unsigned", "untrusted-key", "tampered", "truncated", "oversized", "replayed", "other-site", "counter-leap",
    "bad-bundle", "misfit", "self-test", "no-previous", "superseded", "failed", "worse",
]  # fmt: skip


@dataclass(frozen=True)
class ControlTopics:
    """Each topic has one direction, so that a broker ACL can name who writes it."""

    site: str

    @property
    def order(self) -> str:
        return site_topic(self.site, "control/order")

    def chunk(self, sha256: str, index: int) -> str:
        """Named for the content, so the chunks of two bundles never overwrite each other."""
        return site_topic(self.site, f"control/chunk/{sha256[:16]}/{index}")

    @property
    def pull(self) -> str:
        return site_topic(self.site, "control/pull")

    @property
    def state(self) -> str:
        return site_topic(self.site, "control/state")

    @property
    def page(self) -> str:
        return site_topic(self.site, "control/page")


class Parcel(Struct, frozen=True, kw_only=True):
    """A bundle's file, as the signature describes it."""

    model: Label
    size: Annotated[int, Meta(ge=1)]
    sha256: Sha256
    chunks: Annotated[tuple[Sha256, ...], Meta(description="The hash of each chunk, in order.")]


class Order(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a signature covers. An agent refuses a field that it does not know, since it could not obey it."""

    site: Label
    counter: Counter
    parcel: Annotated[Parcel | None, Meta(description="The model to make active; null returns to the previous one.")]
    sender: Annotated[Label, Meta(description="The user and workstation, for the audit log.")] = ""
    nonce: Annotated[Label, Meta(description="Random, so that an old answer never passes for a new order's.")] = ""


class SignedOrder(Message, frozen=True, kw_only=True):
    """On `control/order`, retained."""

    order: Annotated[str, Meta(description="An Order as JSON text, kept as the very bytes that were signed.")]
    key: Annotated[Label, Meta(description="The id of the signing key.")]
    signature: bytes


class Chunk(Message, frozen=True, kw_only=True):
    """On `control/chunk/<bundle>/<index>`, retained."""

    data: bytes


class Outcome(Struct, frozen=True, kw_only=True):
    """Where one order stands."""

    order: Annotated[str, Meta(description="The first 24 hex digits of the SHA-256 of the order's payload.")]
    time: Time
    result: Result
    model: str | None = None
    cause: Cause | None = None
    reason: str | None = None

    @property
    def is_final(self) -> bool:
        return self.result not in ("receiving", "checking")

    @property
    def is_success(self) -> bool:
        return self.result in ("active", "unchanged", "rolled_back")

    @property
    def summary(self) -> str:
        return printable(self._words())

    def _words(self) -> str:
        match self.result:
            case "active":
                return f"model {self.model} is active"
            case "unchanged":
                return f"model {self.model} is active already, so nothing was changed"
            case "rolled_back":
                return f"model {self.model} is active again"
            case "refused":
                return f"the order was refused ({self.cause}): {self.reason}"
            case "withdrawn":
                return f"model {self.model} was withdrawn ({self.cause}): {self.reason}"
            case "receiving" | "checking":
                return f"the agent is {self.result} the model"


class ControlState(Message, frozen=True, kw_only=True):
    """On `control/state`, retained: all that a sender needs, whenever it connects."""

    counter: Annotated[Counter, Meta(description="The next order's must be higher.")]
    active: str | None = None
    previous: str | None = None
    on_probation: bool = False
    chunks_held: Annotated[Counter | None, Meta(description="Of the bundle being received, if there is one.")] = None
    trouble: Annotated[str | None, Meta(description="What holds up an order, such as a full disk.")] = None
    outcomes: Annotated[tuple[Outcome, ...], Meta(description="Of the latest orders. For each, the last holds.")] = ()

    def outcome_of(self, order: str) -> Outcome | None:
        return next((outcome for outcome in reversed(self.outcomes) if outcome.order == order), None)


class PullRequest(Message, frozen=True, kw_only=True):
    """On `control/pull`: asks for one page of history."""

    nonce: Annotated[Label, Meta(description="Chosen by the asker, and repeated in the answer.")]
    from_s: EpochSeconds = 0


class HistoryPage(Message, frozen=True, kw_only=True):
    """On `control/page`. Null is an interval that was unread, incomplete or declared out."""

    nonce: Label
    model: Annotated[str | None, Meta(description="The active bundle's id.")]
    step_s: StepSeconds
    start_s: EpochSeconds
    end_s: EpochSeconds
    more: Annotated[bool, Meta(description="Whether the agent holds history after `end_s`.")]
    load: dict[str, list[float | None]]
    weather: dict[str, list[float | None]]
    left_out: Annotated[
        dict[str, list[tuple[float, float]]],
        Meta(description="By feeder, in epoch seconds: the spans that were declared out or read at a wrong scale."),
    ] = field(default_factory=dict)


def fingerprint(payload: bytes) -> str:
    """Names an order by every byte of it, so that an altered copy is never taken for the original."""
    return hashlib.sha256(payload).hexdigest()[:24]
