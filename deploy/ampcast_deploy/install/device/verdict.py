"""Judging a new installation by its status message, beside that of the one before."""

from collections.abc import Iterator, Mapping
from typing import Any

Status = Mapping[str, Any]


def has_tried_everything(status: Status) -> bool:
    """Whether the broker, each breaker and the model have had their first try."""
    links = [status["broker"], *(device["link"] for device in status["devices"].values())]
    return "unknown" not in links and not owes_forecast(status)


def owes_forecast(status: Status) -> bool:
    """An agent that waits for its clock to be set makes none."""
    return status["forecast_at"] is None and status["clock"]["trusted"]


def setbacks(before: Status | None, now: Status) -> Iterator[str]:
    """What worked and no longer does. A breaker that was dead already is no reason to go back."""
    if before is None:
        return
    if now["forecast_error"] and not before.get("forecast_error"):
        yield f"forecasting fails: {now['forecast_error']}"
    if before.get("model") and not now["model"]:
        yield "it has lost its model"
    if before.get("broker") == "up" and now["broker"] != "up":
        yield "it no longer reaches the broker"
    for feeder, device in now["devices"].items():
        was = before["devices"].get(feeder)
        if was and was["link"] == "up" and (device["link"] == "down" or (device["error"] and not was["error"])):
            yield f'it no longer reads feeder "{feeder}"'


def summary(status: Status) -> Iterator[str]:
    read = sum(device["link"] == "up" for device in status["devices"].values())
    forecasts = f"model {status['model']}" if status["model"] else "a profile, since it has no model yet"
    yield (
        f'Site "{status["site"]}" is {status["health"]}: {read} of {len(status["devices"])} feeders read, '
        f"broker {status['broker']}, "
        + (f"forecasting with {forecasts}." if status["forecast_at"] else "no forecast yet.")
    )
    yield from (f"  ! {problem}" for problem in status["problems"])
