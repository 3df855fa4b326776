"""Creates and reads the keys for ZeroMQ's CURVE encryption, in ZeroMQ's own certificate files."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

import zmq
from zmq.auth.certs import create_certificates, load_certificate

from lineament.errors import LineamentError
from lineament_daemon.config.settings import Config


@dataclass(frozen=True)
class KeyPair:
    public: bytes
    secret: bytes = field(repr=False)


@dataclass(frozen=True)
class ClientKeys:
    """The keys that a client needs for a CURVE socket: its own pair, and the server's public key."""

    own: KeyPair
    server: bytes

    @classmethod
    def read(cls, secret_file: str | Path, server_file: str | Path) -> ClientKeys:
        """Read the client's .key_secret file and the server's .key file."""
        return cls(read_pair(secret_file), read_public(server_file))


@dataclass(frozen=True)
class Keyring:
    """All the keys that a configuration names."""

    own: KeyPair | None
    clients: frozenset[bytes]
    cameras: dict[str, ClientKeys]  # These are the keys for each frame endpoint that uses CURVE.

    @classmethod
    def read(cls, config: Config) -> Keyring:
        """Read every key file that the configuration names."""
        own = read_pair(config.keys.secret) if config.keys.secret else None
        cameras = {endpoint: ClientKeys(own, read_public(file)) for endpoint, file in config.frames.keys.items() if own}
        return cls(own, frozenset(map(read_public, config.keys.clients)), cameras)


def make_keys(stem: Path) -> tuple[Path, Path]:
    """Write the public key to STEM.key and the pair to STEM.key_secret, which only its owner can read."""
    public, secret = (stem.with_name(stem.name + suffix) for suffix in (".key", ".key_secret"))
    if existing := [file for file in (public, secret) if file.exists()]:
        raise LineamentError(f"{existing[0]} exists, and a key is never overwritten")
    stem.parent.mkdir(parents=True, exist_ok=True)
    os.close(os.open(secret, os.O_CREAT | os.O_EXCL, 0o600))
    create_certificates(stem.parent, stem.name)
    return public, secret


def read_public(file: str | Path) -> bytes:
    """Return the public key in a key file."""
    return _read_certificate(file)[0]


def read_pair(file: str | Path) -> KeyPair:
    """Return the public and the secret key in a .key_secret file."""
    public, secret = _read_certificate(file)
    if secret is None:
        raise LineamentError(f"{file} holds no secret key: name the .key_secret file")
    return KeyPair(public, secret)


def _read_certificate(file: str | Path) -> tuple[bytes, bytes | None]:
    """Return a file's public key and its secret key, if it has one. Raise LineamentError if the file is invalid."""
    try:
        public, secret = load_certificate(file)
        for key in filter(None, (public, secret)):
            zmq.curve_public(key)  # This raises unless the key is 40 characters of Z85.
    except OSError as error:
        raise LineamentError(f"cannot read the key {file}: {error.strerror or 'no such file'}") from None
    except (ValueError, IndexError, zmq.ZMQError):
        raise LineamentError(f"{file} is not a key file: make one with `lineament keys`") from None
    return public, secret
