"""Finding channels by a name that the user gave: a whole header or one part of it, in any letter case."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ampcast.clean_table import parse_header
from ampcast_trainer.history.channels import Channel


class ChannelIndex:
    """Built once, since each feeder of a site looks for its columns among those of every file."""

    def __init__(self, channels: Sequence[Channel]) -> None:
        self.channels = channels
        self._positions = {source: at for at, source in enumerate(dict.fromkeys(each.source for each in channels))}
        self._by_name: dict[str, list[int]] = defaultdict(list)
        for at, channel in enumerate(channels):
            for name in _names(channel):
                self._by_name[name].append(at)

    def find(self, pattern: str) -> list[Channel]:
        """`*` stands for anything."""
        names = [_folded(pattern)]
        if "*" in pattern:
            names = list(filter(re.compile(".*".join(map(re.escape, names[0].split("*")))).fullmatch, self._by_name))
        return [self.channels[at] for at in sorted({at for name in names for at in self._by_name.get(name, ())})]

    def in_order(self, channels: Iterable[Channel]) -> tuple[Channel, ...]:
        """That of the files, which decides where they overlap."""
        return tuple(sorted(channels, key=lambda channel: self._positions[channel.source]))


def is_named(channel: Channel, name: str) -> bool:
    return _folded(name) in _names(channel)


def _names(channel: Channel) -> set[str]:
    return set(map(_folded, (channel.name, *channel.header, parse_header(channel.name)[0])))


def _folded(name: str) -> str:
    return " ".join(name.split()).casefold()
