"""Fetching a bundle from the broker, where each chunk waits as a retained message.

The agent subscribes only to the next few chunks that it lacks. So it sets the pace, a new connection resends nothing
that it has, the sender need not be online, and nobody can make it store a byte that was not signed.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from ampcast.bundle.transfer import CHUNK_BYTES
from ampcast.bundle.trust import check_chunk
from ampcast.messages.control import ControlTopics, Parcel
from ampcast_agent.updates.host import Host
from ampcast_agent.updates.slots import FOLDER

WINDOW = 3
MAX_CHUNK_PAYLOAD = 2 * CHUNK_BYTES


def incoming_path(state_dir: Path) -> Path:
    return state_dir / FOLDER / "incoming.part"


class Download:
    def __init__(self, parcel: Parcel, path: Path, topics: ControlTopics, host: Host) -> None:
        """Whatever the file already holds of this parcel is kept. It is hashed again, so it needs no fsync."""
        self.parcel = parcel
        self.held = 0
        self._path, self._topics, self._host = path, topics, host
        self._asked: dict[str, int] = {}
        self._arrived: dict[int, bytes] = {}
        with suppress(FileNotFoundError), path.open("r+b") as file:
            for sha256 in parcel.chunks:
                if hashlib.sha256(file.read(CHUNK_BYTES)).hexdigest() != sha256:
                    break
                self.held += 1
            file.truncate(min(self.held * CHUNK_BYTES, parcel.size))

    @property
    def is_whole(self) -> bool:
        return self.held == len(self.parcel.chunks)

    def receive(self, topic: str, payload: bytes) -> None:
        if topic in self._asked and payload:
            self._arrived.setdefault(self._asked[topic], payload[:MAX_CHUNK_PAYLOAD])

    def advance(self) -> None:
        """Store what has arrived, and ask for more. Raises Refusal for a chunk that is not the signed one."""
        while self.held in self._arrived:
            data = check_chunk(self.parcel, self.held, self._arrived.pop(self.held))
            with self._path.open("ab") as file:
                file.write(data)
            topic = self._topics.chunk(self.parcel.sha256, self.held)
            del self._asked[topic]
            self._host.unsubscribe(topic)
            self.held += 1
        for index in range(self.held, min(self.held + WINDOW, len(self.parcel.chunks))):
            if (topic := self._topics.chunk(self.parcel.sha256, index)) not in self._asked:
                self._asked[topic] = index
                self._host.subscribe(topic)

    def ask_again(self) -> None:
        for topic, index in self._asked.items():
            if index not in self._arrived:
                self._host.subscribe(topic)

    def close(self) -> None:
        for topic in self._asked:
            self._host.unsubscribe(topic)
        self._asked.clear()
