"""Ed25519 signatures on orders. The polling process never imports this."""

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ampcast.bundle.public_key import PublicKey
from ampcast.messages.control import Order, SignedOrder
from ampcast.messages.envelope import encode

# Nothing else that the same key may have signed can pass for an order.
_CONTEXT = b"ampcast order 1\n"


def public_key_of(key: Ed25519PrivateKey, comment: str = "") -> PublicKey:
    return PublicKey(key.public_key().public_bytes_raw(), comment)


def sign(order: Order, key: Ed25519PrivateKey) -> bytes:
    """The payload for `control/order`."""
    text = msgspec.json.encode(order)
    signature = key.sign(_CONTEXT + text)
    return encode(SignedOrder(site=order.site, order=text.decode(), key=public_key_of(key).id, signature=signature))


def is_authentic(signed: SignedOrder, key: PublicKey) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(key.raw).verify(signed.signature, _CONTEXT + signed.order.encode())
    except InvalidSignature:
        return False
    return True
