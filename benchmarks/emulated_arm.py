"""Debian's arm64 Python under qemu-user-static, from this machine's apt sources."""

import subprocess
from pathlib import Path

_PACKAGES = ("python3.11", "libstdc++6")

_APT_SETTINGS = """#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
APT::Architecture "arm64";
APT::Architectures {{ "arm64"; }};
Dir::State "{folder}";
Dir::State::status "{folder}/status";
Dir::Cache "{folder}";
"""

# onnxruntime crashes on import unless the processor's description is an ARM one. This is a Raspberry Pi 3's core.
_CPUINFO = """processor\t: 0
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd03
CPU revision\t: 4

"""


def arm_python(folder: Path) -> list[str]:
    """The command that runs it. What is already in `folder` is used again."""
    root = folder / "root"
    if not (root / "proc/cpuinfo").exists():
        for package in _download(folder):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
        (root / "proc").mkdir(exist_ok=True)
        (root / "proc/cpuinfo").write_text(_CPUINFO)
    return ["qemu-aarch64-static", "-L", str(root), "-cpu", "cortex-a53", str(root / "usr/bin/python3.11")]


def _download(folder: Path) -> list[Path]:
    """apt gets a state of its own, so this machine's is left as it is."""
    for name in ("lists/partial", "archives/partial"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "status").touch()
    (folder / "apt.conf").write_text(_APT_SETTINGS.format(folder=folder))
    apt = ["apt-get", "-qq", f"--config-file={folder / 'apt.conf'}"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", *_PACKAGES], check=True)
    return sorted(folder.glob("archives/*.deb"))
