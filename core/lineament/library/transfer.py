"""Copying models from one library to another. An exported file is itself a library."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lineament.errors import LineamentError
from lineament.library.derivation import Rows, derive
from lineament.library.store import Store
from lineament.runtime.atomic_file import replacing


def stored_rows(store: Store, names: Iterable[str]) -> Iterator[Rows]:
    """Yield the named models' rows. A model is learnt again only if its learnt data is outdated or damaged."""
    from lineament.model.model import DERIVATION

    for name in names:
        source = store.source_row(name)
        if source is None:
            raise store.missing_error(name)
        yield source, store.derived_as_taught(source, DERIVATION) or derive(source)


def export_models(store: Store, names: Sequence[str], out: Path, *, replace: bool) -> None:
    """Write the named models into a new library, which appears whole or not at all."""
    if out.exists() and out.samefile(store.path):
        raise LineamentError(f"{out} is the library itself: export to another file")
    if out.exists() and not replace:
        raise LineamentError(f"{out} already exists: give --replace to overwrite it")
    try:
        with replacing(out) as new:
            Store(new, create=True).add(stored_rows(store, names), replace=False)
    except OSError as error:
        raise LineamentError(f"cannot write {out}: {error.strerror}") from error


def names_to_import(source: Store, target: Store, names: Iterable[str] | None, *, replace: bool) -> list[str]:
    """Return those of the source's models that the target lacks in this form. Refuse to replace one unless asked."""
    offered, held = source.catalogue(), target.catalogue()
    wanted = dict.fromkeys([*offered.damaged, *offered.revisions] if names is None else names)
    new = [name for name in wanted if name not in held.revisions or held.revisions[name] != offered.revisions.get(name)]
    taken = [name for name in new if name in offered.revisions and (name in held.revisions or name in held.damaged)]
    if taken and not replace:
        others = f" (and {len(taken) - 1} more)" * (len(taken) > 1)
        raise LineamentError(
            f"{target.path} already has a different model {taken[0]!r}{others}: rename it, or give --replace"
        )
    return new
