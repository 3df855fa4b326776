"""The records that a library's file stores and returns. This module imports nothing heavy."""

from __future__ import annotations

import hashlib
import unicodedata
from typing import NamedTuple

from lineament.errors import LineamentError

AS_TAUGHT_KEY = ""  # This is the optics key under which every model is derived when it is taught.
UNSCALED = "unscaled"  # This is the `serves` value of a drawing that has no scale of its own.
NO_TRAITS = "{}"  # This is the `traits` value of a model that has none.
MAX_NAME_CHARACTERS = 255


def check_name(name: str, noun: str) -> None:
    """Refuse a name that is blank, too long or not printable. `noun` says what it names."""
    if not name.strip() or len(name) > MAX_NAME_CHARACTERS:
        raise LineamentError(f"a {noun}'s name needs 1 to {MAX_NAME_CHARACTERS} characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise LineamentError(f"the name {name!r} holds control characters or bytes that are not text")


def digest(*parts: bytes) -> int:
    """Return a digest of the joined parts that is short enough for a JSON number."""
    return int.from_bytes(hashlib.blake2b(b"".join(parts), digest_size=6).digest())


class DerivedKey(NamedTuple):
    """Selects derived rows. A model as taught is used if it serves either `optics` or `equivalent_optics`."""

    optics: str
    equivalent_optics: str
    derivation: int  # This is the version of the learning code.


class ExampleRow(NamedTuple):
    """A further picture of a model. `placing` is JSON."""

    counter: int  # This is 1 for a counter-example, and otherwise 0.
    placing: str
    data: bytes
    mask: bytes | None


class SourceRow(NamedTuple):
    """All that a user gave for one model. `placing`, `options` and `traits` are JSON."""

    name: str
    kind: str
    placing: str
    options: str
    traits: str
    serves: str  # The model as taught is valid for the optics with this key, which need no derived row of their own.
    data: bytes
    mask: bytes | None
    examples: tuple[ExampleRow, ...] = ()

    @property
    def revision(self) -> int:
        """A digest of the row and its further examples, which also reveals damage."""
        parts = ["\0".join(self[:6]).encode(), self.data, self.mask or b""]
        for example in self.examples:
            parts += [f"\0{example.counter}\0{example.placing}".encode(), example.data, example.mask or b""]
        return digest(*parts)


class DerivedRow(NamedTuple):
    """What was learnt from a model's source. It can always be learnt again."""

    derivation: int
    width: int
    height: int
    symmetry: int
    findable: bool
    views: int
    mirror_symmetric: bool  # The model may lie face down, and looks the same when it does.
    signature: bytes
    data: bytes


class ModelSummary(NamedTuple):
    """One line of a library's contents. Its last three fields are JSON."""

    name: str
    kind: str
    width: int
    height: int
    symmetry: int
    findable: bool
    examples: int  # This includes the first example.
    counter_examples: int
    views: int
    options: str
    traits: str
    placing: str


class Catalogue(NamedTuple):
    """The models that a library holds at one moment."""

    revisions: dict[str, int]  # This has every undamaged model, in alphabetical order.
    traits: dict[str, str]  # This has the traits as JSON, for each undamaged model that has any.
    unscaled: set[str]  # These drawings were taught with no scale.
    damaged: dict[str, int | None]  # This has the rowid of each damaged model, or None if only its name is left.
