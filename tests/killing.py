"""What a `kill -9` would leave on the disk, at each step of a change."""

import shutil
import sys

CHANGES = {"open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "ctypes.dlsym"}
_watchers = []


def _on_event(event, arguments):
    if event in CHANGES and _watchers:
        watcher = _watchers.pop()  # so that it does not watch itself
        watcher()
        _watchers.append(watcher)


sys.addaudithook(_on_event)


def killed_at_every_step(folder, change):
    """Run `change(folder)`, and return copies of `folder` as it stood before each file operation.

    A killed process cleans nothing up, so each copy is exactly what a kill there leaves.
    """
    copies, last = [], None

    def copy():
        nonlocal last
        files = sorted(folder.rglob("*"))
        now = [(path, path.lstat().st_ino, path.lstat().st_size) for path in files]
        if now != last:
            copies.append(shutil.copytree(folder, folder.with_name(f"{folder.name}{len(copies)}")))
        last = now

    _watchers.append(copy)
    try:
        change(folder)
    finally:
        _watchers.clear()
    copy()
    return copies
