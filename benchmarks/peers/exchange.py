"""The peer's side of a job: python run_NAME.py JOB.npz ANSWER.npz. `forecasters.py` has the other side."""

import json
import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def read_job():
    """Hourly `load`, `weather` by column, `origins` and `cut` as positions in them, and the job's settings."""
    with np.load(sys.argv[1]) as file:
        arrays = dict(file)
    settings = json.loads(arrays.pop("settings").item())
    return SimpleNamespace(load=arrays.pop("load"), origins=arrays.pop("origins"), weather=arrays, **settings)


def answer(job, forecast):
    """`forecast(known, origin)` gives `(lead, quantile)`. `known` is the load, blank from the origin on."""
    quantiles, cpu_s, wall_s = [], [], []
    for origin in job.origins.tolist():
        known = np.r_[job.load[:origin], np.full(job.leads, np.nan)]
        began_cpu_s, began_s = time.process_time(), time.monotonic()
        quantiles.append(forecast(known, origin))
        cpu_s.append(time.process_time() - began_cpu_s)
        wall_s.append(time.monotonic() - began_s)
    peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    np.savez(sys.argv[2], quantiles=quantiles, cpu_s=cpu_s, wall_s=wall_s, peak_mib=peak_kib / 1024)
