"""An MQTT 3.1.1 broker inside this process, with loopback links to it that can be cut."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from amqtt.broker import Broker
from amqtt.session import Session

_CONFIG = {
    "listeners": {"default": {"type": "external"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}


class _Broker(Broker):  # type: ignore[misc]
    # amqtt 0.12 greets a new client with what is retained under every client's filters, not only its own.
    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        if any(each.client_id == session.client_id for each, _ in self._subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


class Link:
    """One port of the broker. Cutting it leaves the broker, its retained messages and its other links as they are."""

    def __init__(self, broker: Broker) -> None:
        self.url = ""
        self._broker, self._is_cut = broker, False
        self._clients: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

    def cut(self) -> None:
        self._is_cut = True
        for writer in self._clients:
            writer.transport.abort()

    def restore(self) -> None:
        self._is_cut = False

    @contextlib.asynccontextmanager
    async def listening(self, port: int = 0) -> AsyncIterator["Link"]:
        async with await asyncio.start_server(self._accept, "127.0.0.1", port) as server:
            self.url = f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            try:
                yield self
            finally:
                self.cut()
                await asyncio.gather(*self._clients.values())

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._is_cut:
            writer.transport.abort()
        else:
            self._clients[writer] = asyncio.create_task(self._serve(reader, writer))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with contextlib.suppress(ConnectionError):
                await self._broker.stream_connected(reader, writer, "default")
        finally:
            writer.close()
            del self._clients[writer]


@contextlib.asynccontextmanager
async def embedded_broker() -> AsyncIterator[Broker]:
    # amqtt logs every lost connection as an error, and here they are lost on purpose.
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    broker = _Broker(_CONFIG)
    await broker.start()
    try:
        yield broker
    finally:
        await broker.shutdown()
