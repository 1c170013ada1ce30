"""A virtual environment made from the kit's wheels alone. It is named for them, and never changes once whole."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from ampcast.durable import write_durably
from ampcast_deploy.install.device.contents import Kit, target_name
from ampcast_deploy.install.device.facts import Target, sha256_of
from ampcast_deploy.install.device.layout import PYTHON, Layout
from ampcast_deploy.install.device.programs import run

NEEDED_BYTES = 400_000_000
_WHOLE = "whole"


def environment_for(kit: Kit, target: Target, layout: Layout) -> Path:
    parts = [target_name(target), *(kit.contents.hashes[wheel] for wheel in kit.wheels_for(target))]
    return layout.environments / sha256_of(" ".join(parts).encode())[:12]


def is_whole(environment: Path) -> bool:
    return (environment / _WHOLE).exists()


def build(kit: Kit, target: Target, layout: Layout) -> None:
    """Debian leaves ensurepip to a package that a device may lack, so pip runs from its own wheel."""
    environment = environment_for(kit, target, layout)
    layout.wheels.mkdir(parents=True, exist_ok=True)
    wheels = [layout.wheels / Path(name).name for name in kit.wheels_for(target)]
    for name, wheel in zip(kit.wheels_for(target), wheels, strict=True):
        wheel.write_bytes(kit.read(name, kept=layout.wheels))
    pip = next(wheel for wheel in wheels if wheel.name.startswith("pip-"))
    options = ("--isolated", "install", "--no-index", "--no-cache-dir", "--ignore-installed", "--quiet")
    try:
        run("make an environment", PYTHON, "-m", "venv", "--clear", "--without-pip", environment)
        run("install the wheels", environment / "bin/python", pip / "pip", *options, *wheels)
        run("load the new version, so it was not put in service", environment / "bin/ampcast", "run", "--help")
    except BaseException:
        shutil.rmtree(environment, ignore_errors=True)
        raise
    os.sync()
    write_durably(environment / _WHOLE, b"")


def prune(layout: Layout) -> None:
    """Remove the environments that are out of service."""
    for environment in layout.environments.glob("*"):
        if environment.resolve() != layout.current.resolve():
            (environment / _WHOLE).unlink(missing_ok=True)
            shutil.rmtree(environment)


def keep_wheels(layout: Layout, names: Collection[str]) -> None:
    """These stay, so that the next upgrade need not carry them."""
    for wheel in set(layout.wheels.glob("*")) - {layout.wheels / Path(name).name for name in names}:
        wheel.unlink()
