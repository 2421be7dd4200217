"""Encryption of stored values, and the check that every process on a store uses the same key.

Whatever must be stored without redaction is encrypted: held arguments, results, sessions' context and tokens.
"""

import hashlib
import logging
import os
import secrets
from itertools import count
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from filelock import FileLock

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.core.errors import StoreError
from agentreach.storage.database import Database

_NONCE, _TAG = 12, 16
_SLICE = 1024 * 1024
"""Larger values are worked through in slices, since the cipher holds the GIL even on another thread."""


class Vault:
    """Encrypts and decrypts values with AES-GCM, under a key derived from the store's secret."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        # Counted from a random start: asking the system for each one would hand the GIL away on every call.
        self._nonces = count(secrets.randbits(8 * _NONCE - 1))
        self._cipher = AESGCM(self.key_for("storage"))
        self._aes = algorithms.AES(self.key_for("storage"))

    def key_for(self, purpose: str) -> bytes:
        """Returns a key for one purpose. Every process on the store derives the same key."""
        return hashlib.sha256(purpose.encode() + b"\0" + self._secret).digest()

    def seal_bytes(self, plain: bytes) -> bytes:
        """Encrypts bytes, and returns the nonce, the ciphertext and the tag."""
        nonce = next(self._nonces).to_bytes(_NONCE)
        if len(plain) <= _SLICE:
            return nonce + self._cipher.encrypt(nonce, plain, None)
        encryptor = Cipher(self._aes, modes.GCM(nonce)).encryptor()
        return b"".join([nonce, *_in_slices(encryptor, memoryview(plain)), encryptor.tag])

    def open_bytes(self, sealed: bytes) -> bytes:
        """Decrypts what `seal_bytes` returned. Raises `StoreError` if another key encrypted it."""
        try:
            if len(sealed) <= _SLICE:
                return self._cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], None)
            decryptor = Cipher(self._aes, modes.GCM(sealed[:_NONCE], sealed[-_TAG:])).decryptor()
            return b"".join(_in_slices(decryptor, memoryview(sealed)[_NONCE:-_TAG]))
        except InvalidTag:
            raise StoreError(
                "The store was encrypted with another key. Restore its key file, or set secret_key to the one it had."
            ) from None

    def seal(self, value: Json) -> bytes:
        """Encodes a value as JSON and encrypts the JSON."""
        return self.seal_bytes(codec.encode(value))

    def open(self, sealed: bytes) -> Json:
        """Decrypts and decodes what `seal` returned."""
        return codec.decode(self.open_bytes(sealed))


def _in_slices(cipher: CipherContext, data: memoryview) -> list[bytes]:
    return [*(cipher.update(data[start : start + _SLICE]) for start in range(0, len(data), _SLICE)), cipher.finalize()]


def secret_from_file(path: Path) -> str:
    """Returns the secret in `path`. On first use, the file is created so that only its owner can read it."""
    with FileLock(f"{path}.lock"):
        path.touch(mode=0o600)
        if not path.stat().st_size:
            with path.open("w") as file:
                file.write(secrets.token_urlsafe(32))
                file.flush()
                os.fsync(file.fileno())
        return path.read_text().strip()


log = logging.getLogger("agentreach")

_SELECT = "SELECT proof, secret FROM store_key"
_MOVE_ADVICE = "Run `reach store move-key FILE` to take it out."


async def agreed_secret(database: Database, given: str | None, *, required: bool) -> str:
    """Checks a key against the store's, and returns the key to use. The first process sets the store's key.

    Args:
        database: The open database. It holds a proof of the key, and in older PostgreSQL stores the key itself.
        given: The key from the config or the key file, if there is one.
        required: Whether a new store must be given a key. Otherwise it gets one that ends with this process.
    """
    rows = await database.read(_SELECT)
    if not rows:
        if required and not given:
            raise StoreError(
                "A new PostgreSQL store needs `secret_key`, so that its key is not kept beside its data. "
                "Make one, as with `openssl rand -base64 32`, and give every replica the same."
            )
        given = given or secrets.token_urlsafe(32)
        first = ("INSERT INTO store_key VALUES (1, ?, NULL) ON CONFLICT DO NOTHING", (Vault(given).seal_bytes(b""),))
        _, rows = await database.write(first, (_SELECT, ()), synced=True)
    proof, kept = rows[0]
    if kept and given not in (None, kept):
        raise StoreError(
            f"This store holds its own key, which is not `secret_key`. Remove that setting. {_MOVE_ADVICE}"
        )
    if kept:
        log.warning("The store's key is in its database, where anyone with a backup can read it. %s", _MOVE_ADVICE)
    chosen: str | None = given or kept
    if chosen is None:
        raise StoreError("This config has no key for the store. Set the store's `secret_key`, or restore its key file.")
    try:
        Vault(chosen).open_bytes(proof)
    except StoreError as error:
        raise StoreError(f"{error} Every replica needs the same `secret_key`.") if required else error from None
    return chosen
