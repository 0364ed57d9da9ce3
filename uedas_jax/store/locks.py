"""Who may write to a folder. The system frees these locks however a process ends."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from uedas_jax.checks import InputError
from uedas_jax.store.reading import Note
from uedas_jax.store.shards import Shard

_ENOTSUPP = 524  # meant to stay inside Linux, but Cray's file systems let it out
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, _ENOTSUPP)


class Locks:
    def __init__(self, folder: Path, shard: Shard, note: Note) -> None:
        self._folder, self._shard, self._note = folder, shard, note
        self._locks, self._name = folder / "locks", f"{shard.number}-of-{shard.total}"
        self._work = True

    @contextlib.contextmanager
    def _holding(self, name: str, timeout: float) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            try:
                if self._work:
                    self._locks.mkdir(exist_ok=True)
                    # A soft lock is a file that a killed job would leave behind, to block all later ones.
                    held.enter_context(FileLock(self._locks / name, timeout, fallback_to_soft=False))
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise
                self._work = False
                self._note(
                    f"The file system of {self._folder} has no flock, so a second sweep in it would not be "
                    "noticed. Run only one study there at a time."
                )
            yield

    def turn(self) -> contextlib.AbstractContextManager[None]:
        """Held briefly, to change what the shards share."""
        return self._holding("store", timeout=-1)

    def own_share(self) -> contextlib.AbstractContextManager[None]:
        return self._holding(f"{self._name}.lock", timeout=0)

    def is_alone(self, is_same_study: bool) -> bool:
        """Whether no other sweep is running, for certain. Refuses all but other shards of this study."""
        is_alone = self._work
        for path in self._locks.glob("*-of-*.lock"):
            try:
                with self._holding(path.name, timeout=0):
                    pass
            except Timeout:
                is_alone = False
                is_partner = path.stem.endswith(f"-of-{self._shard.total}") and path.stem != self._name
                if not (is_partner and is_same_study):
                    raise InputError(
                        f"another sweep (shard {path.stem.replace('-of-', '/')}) is writing to "
                        f"{self._folder}; wait for it to end. Only different shards of one study, with one "
                        "N, can run together"
                    ) from None
        return is_alone
