"""How a bundle travels: in chunks over MQTT, or behind its order in one file that is carried by hand."""

import hashlib

from ampcast.messages.control import Parcel

# A few chunks in flight must not hold up a keepalive on a link of a few kilobytes a second.
CHUNK_BYTES = 16_384


def chunk_count(size: int) -> int:
    return -(-size // CHUNK_BYTES)


def split(data: bytes) -> list[bytes]:
    return [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]


def describe(model: str, data: bytes) -> Parcel:
    chunks = tuple(hashlib.sha256(chunk).hexdigest() for chunk in split(data))
    return Parcel(model=model, size=len(data), sha256=hashlib.sha256(data).hexdigest(), chunks=chunks)


def pack_carried(order_payload: bytes, data: bytes) -> bytes:
    return order_payload + b"\n" + data


def unpack_carried(content: bytes) -> tuple[bytes, bytes]:
    """The order's payload and the bundle, neither of them checked."""
    order_payload, _, data = content.partition(b"\n")
    return order_payload, data
