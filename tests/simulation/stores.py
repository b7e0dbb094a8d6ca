"""The two kinds of store, under the real journals. Each operation is a step at which a fault may strike."""

import os
import shutil
import stat
from io import FileIO
from pathlib import Path
from types import SimpleNamespace

from kitaru_zenml.engine.journal import LocalJournal, MemoryFiles, ObjectJournal, files, local, objects


class Disk:
    """Real files, and a note of what has been synced. Nothing else is sure to survive a power loss."""

    faults = ("kill", "power loss", "torn write")

    def __init__(self, world, patch, folder):
        self._world, self._folder = world, Path(folder, "journal")
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        self._sizes, self._names = {}, set()

        class Log(FileIO):
            def write(self, data):
                world.step("append")
                return super().write(data)

        patch.setattr(local, "FileIO", Log)
        patch.setattr(local, "_sync_data", self._sync)
        patch.setattr(files, "os", SimpleNamespace(**vars(os) | {"fsync": self._sync}))
        self.journal = LocalJournal(str(self._folder))

    def _sync(self, descriptor):
        self._world.step("sync")
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            self._names.update((entry.name, entry.inode()) for entry in os.scandir(descriptor))
        else:
            self._sizes[status.st_ino] = status.st_size
        self._world.step("return from a sync")

    def recover(self, fault):
        if fault == "kill":
            return
        for path in sorted(self._folder.rglob("*"), reverse=True):
            status = path.stat()
            if (path.name, status.st_ino) not in self._names:
                self.journal.files.remove(str(path))
            elif path.is_file():
                kept = self._sizes.get(status.st_ino, 0)
                if fault == "torn write":
                    kept = self._world.random.randint(kept, status.st_size)
                os.truncate(path, kept)


class Bucket:
    """An object store. A write is atomic, and a worker that is frozen in one finishes it late."""

    faults = ("kill", "freeze")

    def __init__(self, world, patch, folder):
        claimed = set()

        class Files(MemoryFiles):
            def write(self, path, data):
                world.step("write")
                super().write(path, data)
                world.step("return from a write")

            def list(self, folder):
                if world.is_dead:
                    raise OSError("the worker is dead")
                return super().list(folder)

        def claim(epoch):
            world.step("claim")
            is_first = epoch not in claimed
            claimed.add(epoch)
            return is_first

        # It would renew the lease by the real clock. The writer does so itself when it has to.
        patch.setattr(objects._Heartbeat, "_run", lambda self: None)
        self.journal = ObjectJournal(Files(), claim, clock=lambda: world.now)

    def recover(self, fault):
        pass
