"""Runs a command, and prints its seconds, CPU seconds and peak MiB: python -m benchmarks.usage COMMAND...

A child's peak memory starts at its parent's, so the parent has to be a small process such as this.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    began_s = time.monotonic()
    status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(time.monotonic() - began_s, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
    sys.exit(status)
