"""`ampcast` as a process with a folder of its own, so that a test can see what it leaves behind."""

import contextlib
import os
import signal
import subprocess
import sys

from tests.support.mosquitto import wait_until


class Command:
    def __init__(self, folder, *arguments):
        self.scratch, self._log = folder / "scratch", folder / "output.txt"
        self.scratch.mkdir(parents=True)
        env = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY")}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "ampcast", *map(str, arguments)],
                stdout=log,
                stderr=log,
                cwd=self.scratch,
                env=env | {"TMPDIR": str(self.scratch), "BROWSER": "true"},
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        print(self.output)

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, text):
        wait_until(lambda: text in self.output or self.process.poll() is not None, timeout_s=600)
        assert text in self.output

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(120)

    def left_behind(self):
        """Its files, and "a process" if one of its children lives on."""
        files = [path.name for path in self.scratch.iterdir()]
        try:
            os.killpg(self.process.pid, 0)
        except ProcessLookupError:
            return files
        return [*files, "a process"]
