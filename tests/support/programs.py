"""System programs and loopback ports for tests."""

import os
import shutil
import socket

import pytest


def require(program, package=None):
    """The program's path, or a skip that says how to install it."""
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    if path is None:
        pytest.skip(f"needs {program}: sudo apt-get install {package or program}")
    return path


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
