"""The real agent, with a real model, through a day whose evening peak passes the limit."""

import asyncio
import contextlib
import random
import threading
from dataclasses import replace

import pytest

from tests.support.bundles import simple_history, train_quickly

TRAINED_DAYS = 35
RATING_A = 250


@pytest.fixture(scope="session")
def evening_model(tmp_path_factory):
    """The bundle, and load that runs two weeks past its training data, which ends at a Monday's midnight."""
    history = replace(simple_history(TRAINED_DAYS + 14, feeders=("town",)), weather={})
    known = history.between(history.start_s, history.start_s + TRAINED_DAYS * 86400)
    return train_quickly(known, tmp_path_factory.mktemp("evening"), members=("linear",)).bundle_path, history


class Evening:
    """The agent has a thread of its own, since Playwright keeps an event loop in the test's."""

    def __init__(self, substation, bundle_path, history, **options):
        self.substation, self._history, self.load_scale = substation, history, 1.0
        self.start_s = history.start_s + TRAINED_DAYS * 86400
        self._noise, self._loop = random.Random(0), asyncio.new_event_loop()
        self._agent = substation.stepped(self.start_s, bundle_path, feeder={"rating_a": RATING_A}, **options)
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=(self._live(),))
        self._started, self._stopping = threading.Event(), asyncio.Event()
        self._thread.start()
        assert self._started.wait(60)

    @property
    def now_s(self):
        return self._run.now_s

    def until(self, hour):
        """Hours count from Monday's local midnight."""
        for work in (self._run.until(self.start_s + hour * 3600, self._set_load), self._run.delivered()):
            asyncio.run_coroutine_threadsafe(work, self._loop).result(120)

    def stop(self):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join(60)

    async def _live(self):
        async with self._agent as self._run:
            self._started.set()
            await self._stopping.wait()

    def _set_load(self, now_s):
        mean_a = self._history.load["town"][self._history.index(int(now_s))]
        self.substation.set_amps(mean_a * self.load_scale * self._noise.uniform(0.98, 1.02))


@pytest.fixture
def start_evening(substation, evening_model):
    with contextlib.ExitStack() as stack:

        def start(**options):
            evening = Evening(substation, *evening_model, **options)
            stack.callback(evening.stop)
            return evening

        yield start
