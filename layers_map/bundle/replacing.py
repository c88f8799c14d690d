"""Putting a new bundle in a folder's place, without losing work or undoing a withdrawal."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from layers_map.bundle import codes, folder
from layers_map.bundle.import_result import ImportResult
from layers_map.bundle.job import Job
from layers_map.bundle.private import Withdrawal
from layers_map.bundle.withdrawals import advice_on_withdrawals, withdraw, withdrawals_in
from layers_map.errors import InputError, OutputError, first_few
from layers_map.sources.receipts import refusal
from layers_map.sources.staging import files_in, staged
from layers_map.structs import Participant

if TYPE_CHECKING:
    from layers_map.bundle.store import Store

MANIFEST_KEYS = {"format", "layers", "did", "tool", "counts"}


class BundleDraft(msgspec.Struct):
    """An empty folder for a new bundle, and the withdrawals that it inherits from the old one."""

    folder: Path
    withdrawals: list[Withdrawal]
    earlier: Store | None = None  # the base whose units an update may take over, if it is open

    def open(self, job: Job) -> Store:
        """Open the finished bundle. The files that were taken over need no reading."""
        from layers_map.bundle.store import Store

        files = self.earlier.files if self.earlier else {}
        return Store.sharing(self.folder, (files[name] for name in job.units.reused & files.keys()))

    def apply_withdrawals(self, job: Job) -> ImportResult | None:
        """Apply the inherited withdrawals to the finished bundle, and return its new result.

        The result is None if there was nothing to apply, so that the bundle is as it was written.
        """
        if not self.withdrawals:
            return None
        store = self.open(job)
        withdraw(store, self.withdrawals)
        for uri in store.withdrawn_people():
            if participant := store.lookup(Participant, uri):
                store.findings.add(codes.STILL_WITHDRAWN, participant.participant_id)
        return self.rewrite(store, job)

    def rewrite(self, store: Store, job: Job) -> ImportResult:
        """Write the finished bundle again, with the changes that were made to its open store."""
        from layers_map.bundle.save import save

        return save(store, job, is_rewrite=True)


@contextmanager
def staged_bundle(
    target: Path,
    *,
    overwrite: bool,
    protect: Iterable[Path] = (),
    has_private_values: bool = True,
    is_unedited: Callable[[Path], bool] = lambda _: False,
) -> Iterator[BundleDraft]:
    """Yield a draft that replaces the bundle at `target`, unless that would lose something.

    A pull has no private values. `is_unedited` can vouch for the records of a bundle that has no
    base.
    """
    guard = _WorkGuard(target, overwrite, has_private_values, is_unedited)
    with staged(target, overwrite=overwrite, guard=guard, protect=protect) as draft:
        yield BundleDraft(draft, guard.withdrawals)


def staged_save(store: Store) -> AbstractContextManager[Path]:
    """Stage a save onto the folder that a bundle was opened from. The user's files stay there."""

    def guard(old: Path, draft: Path | None) -> list[str]:
        if changed := store.changed_on_disk():
            raise OutputError(
                f"{store.path}: conflict: the bundle changed since it was opened "
                f"({first_few(changed)}), so it was not saved. Your edits are still here: save "
                "them to another folder, or open the bundle again and repeat them"
            )
        hidden = _hidden_entries(old)
        return [*hidden, *_foreign_files(old, hidden)] if draft else []

    return staged(store.path, overwrite=True, guard=guard)


def staged_update(bundle: Path, protect: Iterable[Path]) -> AbstractContextManager[Path]:
    """Stage the successor of a bundle that is read while it is staged. The user's files stay."""
    stamps = []

    def guard(old: Path, draft: Path | None) -> list[str]:
        own = {name: os.stat(f"{old}/{name}") for name in folder.own_names(old)}
        stamps.append(
            {name: (one.st_ino, one.st_size, one.st_mtime_ns) for name, one in own.items()}
        )
        if draft is None:
            return []
        if stamps[0] != stamps[-1]:
            raise OutputError(f"{bundle}: this changed meanwhile, so it is kept. Try again")
        hidden = _hidden_entries(old)
        return [*hidden, *(path for path in files_in(old, hidden) if path not in own)]

    return staged(bundle, overwrite=True, guard=guard, protect=protect)


def _hidden_entries(bundle: Path) -> list[str]:
    """A bundle writes no hidden file at its top, so those are the user's own, such as `.git`."""
    return [name for name in os.listdir(bundle) if name.startswith(".")]


def _foreign_files(bundle: Path, skip: list[str]) -> list[str]:
    ours = set(folder.own_names(bundle))
    return [path for path in files_in(bundle, skip) if path not in ours]


class _WorkGuard(msgspec.Struct):
    """Refuses a folder that is no bundle, or a bundle with work that its successor lacks."""

    target: Path
    overwrite: bool
    has_private_values: bool
    is_unedited: Callable[[Path], bool]
    withdrawals: list[Withdrawal] = []
    _old: Store | None = None

    def __call__(self, old: Path, draft: Path | None) -> list[str]:
        hidden = _hidden_entries(old)
        if not files_in(old, hidden):
            return hidden
        if foreign := _foreign_files(old, hidden):
            raise OutputError(f"{refusal(self.target, foreign)}.{_advice_for(old)}")
        try:
            if draft is None:
                self._look_before(old)
            else:
                self._compare(old, draft)
        except InputError as error:
            raise OutputError(
                f"{self.target}: this cannot be read as a bundle, so what it holds is unknown and "
                f"it is kept: {error}. Mend it, or name another output"
            ) from None
        return hidden

    def _look_before(self, old: Path) -> None:
        from layers_map.bundle.store import Store
        from layers_map.bundle.work import Work

        store = self._old = Store(old)
        manifest = store.read_json(folder.MANIFEST) or {}
        if not isinstance(manifest, dict) or not manifest.keys() <= MANIFEST_KEYS:
            raise self._refusal(f"its {folder.MANIFEST} is not as layers-map wrote it")
        self.withdrawals = withdrawals_in(store)
        if self.overwrite:
            return
        # Only the new bundle can show what it would lack, so this refusal gives no advice.
        loses_values = not self.has_private_values and any(store.withheld)
        if loses_values or Work(store).exists:
            raise self._refusal("this bundle already exists, and may hold work")

    def _compare(self, old: Path, draft: Path) -> None:
        from layers_map.bundle.store import Store
        from layers_map.bundle.work import losses

        if self._old is None or self._old.changed_on_disk():
            raise OutputError(f"{self.target}: this changed meanwhile, so it is kept. Try again")
        lost = "; ".join(losses(self._old, Store(draft), is_unedited=self.is_unedited(old)))
        if lost:
            raise self._refusal(f"this bundle is kept, as replacing it would lose {lost}")

    def _refusal(self, cause: str) -> OutputError:
        advice = advice_on_withdrawals(self._old) if self._old else ""
        command = shlex.join(["layers-map", "update", str(self.target)])
        return OutputError(
            f"{self.target}: {cause}. To take a new version or new settings into it, run "
            f"`{command}`. Or name another output.{advice}"
        )


def _advice_for(bundle: Path) -> str:
    """Return the advice on a folder's withdrawals, if it can be read as a bundle."""
    from layers_map.bundle.store import Store

    try:
        return advice_on_withdrawals(Store(bundle))
    except InputError:
        return ""
