"""Simulated Modbus devices on real sockets and pseudo-terminals."""

import pytest


@pytest.fixture
def modbus():
    """`modbus.serve({unit: Device}, kind)` starts a bus. All are stopped after the test."""
    from ampcast_simulator.server import ServerThread

    with ServerThread() as thread:
        yield thread
