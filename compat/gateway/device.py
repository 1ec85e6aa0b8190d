"""The key by which a gateway knows the bridge, and the token that pairing earned for it."""

import base64
import hashlib
import hmac
import os
import tempfile
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from compat.gateway.faults import Unusable
from contract.providers import Health


class _Stored(msgspec.Struct):
    key: bytes
    token: str = ""


class Device:
    def __init__(self, path: Path) -> None:
        """Load the device, or make it. A damaged file is never replaced: it may be paired."""
        self._path = path
        try:
            if not path.exists():
                self._save(_Stored(Ed25519PrivateKey.generate().private_bytes_raw()))
            self._stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
            self._key = Ed25519PrivateKey.from_private_bytes(self._stored.key)
        except (OSError, ValueError, msgspec.DecodeError):
            name = Path(*path.parts[-3:])
            health = Health(
                "broken",
                f"The bridge cannot use its device key, {name} in its data directory.",
                "Restore the file, or delete it and pair again.",
            )
            raise Unusable("DEVICE_IDENTITY_SIGN_FAILED", health, passing=False) from None
        public = self._key.public_key().public_bytes_raw()
        self.id = hashlib.sha256(public).hexdigest()
        self.public_key = _base64url(public)

    @property
    def token(self) -> str:
        return self._stored.token

    def keep_token(self, token: str) -> None:
        if token != self.token:
            self._stored.token = token
            self._save(self._stored)

    def sign(self, text: str) -> str:
        return _base64url(self._key.sign(text.encode()))

    def tag(self, name: str) -> str:
        """A stand-in for `name` that nobody without this device's key can work out."""
        return hmac.new(self._stored.key, name.encode(), "sha256").hexdigest()[:20]

    def _save(self, stored: _Stored) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Made with mode 0600.
        with tempfile.NamedTemporaryFile(dir=self._path.parent, delete=False) as file:
            file.write(msgspec.json.encode(stored))
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(self._path)


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
