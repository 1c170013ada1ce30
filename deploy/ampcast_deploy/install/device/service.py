"""The service and its user, through systemd's own commands."""

import json
import pwd
import time
from contextlib import suppress
from typing import NamedTuple

from ampcast_deploy.install.device.layout import DEFAULT_STATE, UNIT, USER, Layout
from ampcast_deploy.install.device.programs import attempt, run
from ampcast_deploy.install.device.verdict import Status


class Account(NamedTuple):
    uid: int
    gid: int


class Life(NamedTuple):
    """One run of the service."""

    invocation: str
    fed_at: str
    """Changes each time that it feeds the watchdog."""


class Service:
    monotonic = staticmethod(time.monotonic)
    sleep = staticmethod(time.sleep)

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def account(self) -> Account | None:
        with suppress(KeyError):
            return Account(*pwd.getpwnam(USER)[2:4])
        return None

    def add_account(self) -> Account:
        options = ("--system", "--user-group", "--groups=dialout", "--no-create-home", f"--home-dir={DEFAULT_STATE}")
        run(f"add the user {USER}", "useradd", *options, "--shell=/usr/sbin/nologin", USER)
        return Account(*pwd.getpwnam(USER)[2:4])

    def remove_account(self) -> None:
        run(f"remove the user {USER}", "userdel", USER)

    def reload(self) -> None:
        run("reload systemd", "systemctl", "daemon-reload")
        attempt("systemctl", "reset-failed", UNIT)

    def start(self) -> None:
        """Returns once it is ready or has failed; `life` tells which."""
        attempt("systemctl", "start", UNIT)

    def stop(self) -> None:
        if self._show()["LoadState"] != "not-found" or self.life():
            run("stop the service", "systemctl", "stop", UNIT)

    def life(self) -> Life | None:
        shown = self._show()
        is_active = shown["ActiveState"] == "active"
        return Life(shown["InvocationID"], shown["WatchdogTimestampMonotonic"]) if is_active else None

    def status(self) -> Status | None:
        """None unless the agent is running and reporting."""
        program = self._layout.current / "bin/ampcast"
        with suppress(OSError, ValueError):
            status: Status = json.loads(attempt(program, "status", "--json", "--config", self._layout.site_file).stdout)
            return status if status["online"] else None
        return None

    def last_words(self) -> list[str]:
        attempt("journalctl", "--sync")
        return attempt("journalctl", "--unit", UNIT, "--lines=12", "--output=cat", "--no-pager").stdout.splitlines()

    def _show(self) -> dict[str, str]:
        names = "--property=LoadState,ActiveState,InvocationID,WatchdogTimestampMonotonic"
        return dict(line.split("=", 1) for line in run("ask systemd", "systemctl", "show", names, UNIT).splitlines())
