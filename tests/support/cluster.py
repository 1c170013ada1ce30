"""A real Dask scheduler and its workers, on loopback."""

import contextlib
import os
import subprocess
import sys
from dataclasses import dataclass

from tests.support.programs import free_port


@dataclass
class Cluster:
    address: str
    workers: dict[str, subprocess.Popen]
    client: object


@contextlib.contextmanager
def dask_cluster(folder, workers=2):
    """Workers have no nanny, so one that is killed stays lost."""
    import distributed

    port, started = free_port(), []
    address = f"tcp://127.0.0.1:{port}"

    def start(*arguments):
        private = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        environment = os.environ | {"OMP_NUM_THREADS": "1", "DASK_TEMPORARY_DIRECTORY": str(folder)}
        with (folder / "dask.log").open("ab") as log:
            command = [sys.executable, "-m", "dask", *arguments, *private]
            started.append(subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=environment))
        return started[-1]

    try:
        start("scheduler", "--port", str(port))
        names = [f"worker-{number}" for number in range(workers)]
        processes = {name: start("worker", address, "--name", name, "--no-nanny", "--nthreads", "1") for name in names}
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
            yield Cluster(address, processes, client)
    finally:
        for process in started:
            process.kill()
            process.wait()
