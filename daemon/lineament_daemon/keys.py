"""CURVE keys, in ZeroMQ's own certificate files."""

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
    """What it takes to connect to a CURVE socket: one's own pair, and the public key of the other side."""

    own: KeyPair
    server: bytes

    @classmethod
    def read(cls, secret_file: str | Path, server_file: str | Path) -> ClientKeys:
        return cls(read_pair(secret_file), read_public(server_file))


@dataclass(frozen=True)
class Keyring:
    """All the keys that a configuration names."""

    own: KeyPair | None
    clients: frozenset[bytes]
    cameras: dict[str, ClientKeys]  # by endpoint

    @classmethod
    def read(cls, config: Config) -> Keyring:
        own = read_pair(config.keys.secret) if config.keys.secret else None
        cameras = {end: ClientKeys(own, read_public(file)) for end, file in config.frames.keys.items() if own}
        return cls(own, frozenset(map(read_public, config.keys.clients)), cameras)


def make_keys(stem: Path) -> tuple[Path, Path]:
    """Write STEM.key, to hand out, and STEM.key_secret, which only its owner can read."""
    public, secret = (stem.with_name(stem.name + suffix) for suffix in (".key", ".key_secret"))
    if existing := [file for file in (public, secret) if file.exists()]:
        raise LineamentError(f"{existing[0]} exists, and a key is never overwritten")
    stem.parent.mkdir(parents=True, exist_ok=True)
    os.close(os.open(secret, os.O_CREAT | os.O_EXCL, 0o600))
    create_certificates(stem.parent, stem.name)
    return public, secret


def read_public(file: str | Path) -> bytes:
    return _read(file)[0]


def read_pair(file: str | Path) -> KeyPair:
    public, secret = _read(file)
    if secret is None:
        raise LineamentError(f"{file} holds no secret key: name the .key_secret file")
    return KeyPair(public, secret)


def _read(file: str | Path) -> tuple[bytes, bytes | None]:
    try:
        public, secret = load_certificate(file)
        for key in filter(None, (public, secret)):
            zmq.curve_public(key)  # refuses what is not 40 characters of Z85
    except OSError as error:
        raise LineamentError(f"cannot read the key {file}: {error.strerror or 'no such file'}") from None
    except (ValueError, IndexError, zmq.ZMQError):
        raise LineamentError(f"{file} is not a key file: make one with `lineament keys`") from None
    return public, secret
