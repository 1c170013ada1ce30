"""The real `ampcast run` as a process, and a small substation for it to poll."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


class AgentProcess:
    def __init__(self, site_path, *arguments, env=None, python=sys.executable, prefix=()):
        self.site_path = Path(site_path)
        self._log_path = self.site_path.with_name(f"agent-{os.urandom(4).hex()}.log")
        command = [*prefix, python, "-m", "ampcast", "run", "--config", site_path, *arguments]
        with self._log_path.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}))

    @property
    def log(self):
        return self._log_path.read_text()

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


def write_site(folder, broker_url, feeders, *, timezone="Africa/Nairobi", site=None, mqtt=None, extra="", **agent):
    """Write folder/site.toml for the site "test". `feeders` maps ids to their keys; other keywords go in [agent]."""

    def table(header, keys):
        lines = [f"{key} = {json.dumps(value, default=str)}" for key, value in keys.items() if value is not None]
        return "\n".join([header, *lines, ""])

    tables = [
        table("[site]", {"id": "test", "timezone": timezone, **(site or {})}),
        table("[agent]", agent),
        table("[mqtt]", {"url": broker_url, **(mqtt or {})}),
        *(table("[[feeder]]", {"id": name, "profile": "schneider-pm5000", **keys}) for name, keys in feeders.items()),
    ]
    path = Path(folder, "site.toml")
    path.write_text("\n".join([*tables, extra]))
    return path


@pytest.fixture
def run_agent():
    """Starts `ampcast run --config SITE ARGUMENTS...`, and kills whatever is still running after the test."""
    started = []

    def start(site_path, *arguments, **options):
        started.append(AgentProcess(site_path, *arguments, **options))
        return started[-1]

    yield start
    for agent in started:
        agent.kill()
        print(agent.log)
