"""A learner's state as bytes, for the agent to store between forecasts."""

import struct
import zlib

import numpy as np

from ampcast.forecasting.learning import Learner

_VERSION = 1
_HEADER = struct.Struct("<B12sq")  # version, model id, the last origin
_CHECKSUM = struct.Struct("<I")


def save_state(learner: Learner, model_id: str, origin_s: int) -> bytes:
    content = _HEADER.pack(_VERSION, model_id.encode(), origin_s) + learner.memory.astype("<f4").tobytes()
    return content + _CHECKSUM.pack(zlib.crc32(content))


def restore_state(learner: Learner, model_id: str, state: bytes | None) -> int | None:
    """Put a saved state into a new learner, and give its last origin.

    A state that is damaged, or was learned with another model, leaves the learner at its start and gives None.
    """
    if state is None or len(state) != _HEADER.size + learner.memory.nbytes + _CHECKSUM.size:
        return None
    content = state[: -_CHECKSUM.size]
    version, owner, origin_s = _HEADER.unpack_from(content)
    intact = state.endswith(_CHECKSUM.pack(zlib.crc32(content)))
    if not intact or version != _VERSION or owner.rstrip(b"\0") != model_id.encode():
        return None
    learner.memory[:] = np.frombuffer(content, "<f4", offset=_HEADER.size)
    return int(origin_s)
