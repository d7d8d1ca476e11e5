"""Secrets in the database, unreadable to whoever has that but not the home's key.

Call these in the store's threads: the first call imports the cipher.
"""

import secrets

NONCE_BYTES = 12


def seal(key: bytes, secret: str, owner: str) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = secrets.token_bytes(NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, secret.encode(), owner.encode())


def unseal(key: bytes, sealed: bytes, owner: str) -> str | None:
    """None, if it was sealed under another key."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        nonce, body = sealed[:NONCE_BYTES], sealed[NONCE_BYTES:]
        return AESGCM(key).decrypt(nonce, body, owner.encode()).decode()
    except InvalidTag:
        return None
