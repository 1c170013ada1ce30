"""Starting the service, and watching until it has proved itself."""

from ampcast.errors import AmpcastError
from ampcast_deploy.install.device.service import Service
from ampcast_deploy.install.device.verdict import Status, has_tried_everything, owes_forecast, setbacks

LONGEST_S = 300
GRACE_S = 45
"""How long a breaker or the broker may take to come back: a gateway can hold the old connection for a while."""
_HEARTBEATS = 3


class NotUp(AmpcastError):
    """The service failed, or does less than it did."""


def bring_up(service: Service, before: Status | None = None, *, needs_model: bool = False) -> Status:
    """The first status that tells the whole story. Raises NotUp."""
    service.start()
    first, started_s = service.life(), service.monotonic()
    heartbeats: set[str] = set()
    while (life := service.life()) and first and life.invocation == first.invocation:
        heartbeats.add(life.fed_at)
        status, waited_s = service.status(), service.monotonic() - started_s
        is_late = waited_s > LONGEST_S
        is_going = status and len(heartbeats) >= _HEARTBEATS and (status["model"] or not needs_model)
        if status and is_going and (has_tried_everything(status) or (is_late and not owes_forecast(status))):
            if not (lost := list(setbacks(before, status))):
                return status
            if waited_s > GRACE_S:
                why = f"{'; '.join(lost)}. If that is expected, add --force"
                raise NotUp("\n  ".join([why, *status["problems"]]))
        elif is_late:
            raise NotUp("\n  ".join([f"it made no forecast in {LONGEST_S} s. Its journal:", *service.last_words()]))
        service.sleep(2)
    raise NotUp("\n  ".join(["it stopped. Its journal:", *service.last_words()]))
