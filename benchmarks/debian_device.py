"""A stand-in for a device: a bare Debian that boots real systemd and sshd in namespaces of its own. It needs root."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

SSH_PORT = 2222
PYTHONS = {"bookworm": "3.11", "trixie": "3.13"}

# It gets no real device, and cannot write the kernel's settings, set the clock or load a module.
_BOOT = r"""
set -e
root=$0
mount --bind "$root" "$root"
cd "$root"
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
[ ! -e proc/sysrq-trigger ] || mount --bind -o ro proc/sysrq-trigger proc/sysrq-trigger
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
for name in null zero full random urandom tty; do touch dev/$name; mount --bind /dev/$name dev/$name; done
touch dev/ttyUSB0
mount --bind "$1" dev/ttyUSB0
mkdir dev/pts dev/shm dev/mqueue
mount -t devpts -o newinstance,ptmxmode=666,gid=5 devpts dev/pts
ln -s pts/ptmx dev/ptmx
pivot_root . mnt
umount -l /mnt
exec setpriv --bounding-set=-sys_time,-sys_module,-sys_rawio,-sys_boot,-mknod,-syslog \
    env -i container=rehearsal /lib/systemd/systemd
"""


def apt_mirror() -> str:
    """The Debian mirror that this machine uses."""
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    if not mirrors:
        raise SystemExit("apt knows no Debian mirror; run apt-get update, or give --mirror")
    return mirrors[0]


def bootstrap(base: Path, suite: str, mirror: str) -> None:
    """With python3, but neither pip nor python3-venv."""
    packages = "--include=systemd,dbus,python3,openssh-server,sudo"
    command = ["unshare", "--mount", "debootstrap", "--variant=minbase", packages, suite, base, mirror]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


class DebianDevice:
    """`pi` has sudo with no password, and `engineer` with the password "engineer". `serial` becomes /dev/ttyUSB0."""

    def __init__(self, base: Path, root: Path, public_key: str, serial: Path) -> None:
        self.root, self._serial = root, serial.resolve()
        self._process: subprocess.Popen | None = None
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        hierarchy = next(place for _, place, kind, *_ in mounts if kind == "cgroup2")
        own = next(line[3:] for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::"))
        self._cgroup = Path(hierarchy, own.lstrip("/"), f"ampcast-rehearsal-{os.getpid()}")
        subprocess.run(["cp", "--archive", base, root], check=True)
        for user in ("pi", "engineer"):
            self._chroot("useradd", "--create-home", "--groups=sudo", "--shell=/bin/bash", user)
        self._chroot("sh", "-c", "echo engineer:engineer | chpasswd; usermod -p '*' pi")
        self._write("etc/sudoers.d/pi", "pi ALL=(ALL) NOPASSWD: ALL\n")
        self._write("etc/ssh/rehearsal_keys", public_key)
        self._write(
            "etc/ssh/sshd_config.d/rehearsal.conf",
            f"ListenAddress 127.0.0.1:{SSH_PORT}\nAuthorizedKeysFile /etc/ssh/rehearsal_keys\n",
        )
        self._write("etc/hosts", f"127.0.0.1 localhost {socket.gethostname()}\n")
        self._write("etc/systemd/journald.conf.d/rehearsal.conf", "[Journal]\nReadKMsg=no\nAudit=no\n")
        kept = ("systemd-journald", "ssh.service", "dbus", "basic.target")
        for wanted in (*root.glob("lib/systemd/system/*.wants/*"), *root.glob("etc/systemd/system/*.wants/*")):
            if not wanted.name.startswith(kept):
                wanted.unlink()
        dialout = next(line for line in (root / "etc/group").read_text().splitlines() if line.startswith("dialout:"))
        os.chown(self._serial, 0, int(dialout.split(":")[2]))
        self._serial.chmod(0o660)

    def boot(self) -> None:
        self._cgroup.mkdir()
        namespaces = ("--pid", "--fork", "--kill-child", "--mount", "--ipc", "--uts", "--cgroup")
        command = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self._cgroup, "unshare", *namespaces]
        self._process = subprocess.Popen(
            [*command, "sh", "-c", _BOOT, self.root, self._serial], stdin=subprocess.DEVNULL, start_new_session=True
        )
        deadline_s = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline_s:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", SSH_PORT)) == 0:
                    return
            time.sleep(0.2)
        raise SystemExit("the device did not boot; this needs root, and a kernel that allows namespaces")

    def cut_power(self) -> None:
        """Every process ends at once. Its mounts go with its namespace."""
        if self._process is None:
            return
        self._process.send_signal(signal.SIGKILL)
        self._process.wait()
        self._process = None
        while "populated 1" in (self._cgroup / "cgroup.events").read_text():
            time.sleep(0.05)
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            Path(folder).rmdir()

    def discard(self) -> None:
        self.cut_power()
        with suppress(FileNotFoundError):
            shutil.rmtree(self.root)

    def _chroot(self, *command: str) -> None:
        subprocess.run(["chroot", self.root, *command], check=True)

    def _write(self, name: str, text: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)
