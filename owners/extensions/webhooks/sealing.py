"""Keeping a hook's secret unreadable to whoever has the database but not the home's key.

Call these in the store's threads: the first call imports the cipher.
"""

import secrets

from owners.extensions.webhooks.records import Hook
from owners.family.extensions import Host
from store.rows import Reason

KEY_PURPOSE = "webhook secrets"
NONCE_BYTES = 12

UNREADABLE = Reason(
    "secret_unreadable",
    "The daemon's key has changed since this hook's secret was saved. Rotate the secret.",
)


def seal(host: Host, hook_id: str, secret: str) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = secrets.token_bytes(NONCE_BYTES)
    return nonce + AESGCM(host.key(KEY_PURPOSE)).encrypt(nonce, secret.encode(), hook_id.encode())


def unseal(host: Host, hook: Hook) -> str | None:
    """None, if it was sealed under another key."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce, sealed = hook.sealed_secret[:NONCE_BYTES], hook.sealed_secret[NONCE_BYTES:]
    try:
        return AESGCM(host.key(KEY_PURPOSE)).decrypt(nonce, sealed, hook.id.encode()).decode()
    except InvalidTag:
        return None
