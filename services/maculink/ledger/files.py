"""Files named by their own digest, so nothing that a sender wrote ever reaches a path."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from maculink.runtime.digests import file_digest

ABANDONED_S = 600
HEADER = ".header"


class FileStore:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.incoming = root / "incoming"  # on the same file system, so that adding is a rename
        self.incoming.mkdir(parents=True, exist_ok=True)

    def path(self, name: str) -> Path:
        """Of an instance whose pixels were deleted, that of its header."""
        whole = self._whole(name)
        header = whole.with_suffix(HEADER)
        return header if not whole.exists() and header.exists() else whole

    def is_whole(self, name: str) -> bool:
        return self._whole(name).exists()

    def places(self, name: str) -> tuple[Path, Path]:
        """Of the whole file and of its header. There may be nothing at either."""
        return self._whole(name), self._whole(name).with_suffix(HEADER)

    def names(self) -> Iterator[str]:
        return (path.stem for path in self._root.glob("??/*"))

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._root).free

    def move_in(self, incoming: Path) -> str:
        """Returns the file's name once it would survive a loss of power."""
        with self.moving_in(incoming) as name:
            return name.result()

    @contextlib.contextmanager
    def moving_in(self, incoming: Path) -> Iterator[Future[str]]:
        """The same, for a caller that reads the file while it is being hashed and synced."""
        with ThreadPoolExecutor(2) as pool:
            syncing, name = pool.submit(sync, incoming), pool.submit(file_digest, incoming)
            yield name
        syncing.result()
        self._place(incoming, self._whole(name.result()))

    def write(self, content: bytes) -> str:
        return self.move_in(self._staged(content))

    def link(self, original: Path) -> str:
        """The file stays where it is, and only the link is ever deleted."""
        if not self.is_whole(name := file_digest(original)):
            (link := self.incoming / name).unlink(missing_ok=True)
            link.symlink_to(original.absolute())
            self._place(link, self._whole(name))
        return name

    def keep_only_header(self, name: str, header: bytes) -> None:
        sync(staged := self._staged(header))
        self._place(staged, self._whole(name).with_suffix(HEADER))
        self._whole(name).unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        for path in self.places(name):
            path.unlink(missing_ok=True)

    def remove_abandoned(self) -> None:
        """A process that is killed halfway leaves a partial file, with patient data in it."""
        for path in self.incoming.iterdir():
            with contextlib.suppress(FileNotFoundError):
                if time.time() - path.lstat().st_mtime > ABANDONED_S:
                    path.unlink()

    def _whole(self, name: str) -> Path:
        return self._root / name[:2] / f"{name}.dcm"

    def _staged(self, content: bytes) -> Path:
        with tempfile.NamedTemporaryFile(dir=self.incoming, delete=False) as file:
            file.write(content)
        return Path(file.name)

    def _place(self, staged: Path, path: Path) -> None:
        if not path.parent.exists():
            path.parent.mkdir(exist_ok=True)
            sync(self._root)
        staged.replace(path)
        sync(path.parent)


def sync(path: Path) -> None:
    """A file, or a folder's list of files."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
