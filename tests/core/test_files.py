"""Writes finish or leave what was there, and keep what the user set up."""

import threading
from pathlib import Path

import pytest
from killing import killed_at_every_step

from celltide import CelltideError
from celltide.core.files import check_writable, locked, replacing_files, write_bytes

NAMES = ("a.csv", "b.csv", "report.html")


def fill(folder, text):
    with replacing_files(folder) as scratch:
        for name in NAMES:
            write_bytes(scratch / name, text.encode())


def names(folder):
    return {path.name for path in folder.iterdir()}


def texts(folder):
    return {(folder / name).read_text() for name in NAMES}


def test_a_file_keeps_its_mode_and_its_link(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    link.symlink_to(real)
    write_bytes(link, b"old")
    real.chmod(0o640)
    write_bytes(link, b"new")
    assert link.is_symlink() and real.read_text() == "new"
    assert real.stat().st_mode & 0o777 == 0o640
    assert set(tmp_path.iterdir()) == {real, link}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no full device here")
def test_a_full_disk_names_the_path(tmp_path):
    (tmp_path / "out.csv").symlink_to("/dev/full")
    with pytest.raises(CelltideError, match=r"out\.csv: No space left"):
        write_bytes(tmp_path / "out.csv", b"1")


def test_places_that_cannot_be_written_are_refused_and_nothing_is_left(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file/a.csv", tmp_path / ("x" * 300)):
        with pytest.raises(CelltideError, match="cannot write"):
            check_writable(path)
    check_writable(tmp_path / "new/a.csv")
    assert names(tmp_path) == {"file"}


@pytest.mark.parametrize("with_subfolder", [False, True])
def test_a_folder_keeps_its_other_files_its_links_and_its_identity(tmp_path, with_subfolder):
    folder = tmp_path / "out"
    fill(folder, "old")
    (folder / "notes").mkdir() if with_subfolder else (folder / "notes").touch()
    (folder / "a.csv").chmod(0o600)
    (folder / "b.csv").unlink()
    (folder / "b.csv").symlink_to("../elsewhere.csv")
    inode = folder.stat().st_ino
    fill(folder, "new")
    assert texts(folder) == {"new"} == {(tmp_path / "elsewhere.csv").read_text()}
    assert names(folder) == {*NAMES, "notes"}
    assert names(tmp_path) == {"out", "elsewhere.csv"}
    assert (folder.stat().st_ino, (folder / "a.csv").stat().st_mode & 0o777) == (inode, 0o600)


def test_a_failure_changes_no_file_of_a_folder(tmp_path):
    fill(tmp_path, "old")
    with pytest.raises(ZeroDivisionError), replacing_files(tmp_path) as scratch:
        (scratch / "a.csv").write_text("new")
        raise ZeroDivisionError
    assert texts(tmp_path) == {"old"} and len(names(tmp_path)) == len(NAMES)


def test_a_kill_at_any_step_leaves_a_folder_all_old_or_all_new(tmp_path):
    fill(tmp_path / "start/out", "old")
    (tmp_path / "start/out/notes").write_text("mine")
    seen = set()
    for place in killed_at_every_step(tmp_path / "start", lambda at: fill(at / "out", "new")):
        (text,) = texts(place / "out")
        seen.add(text)
        fill(place / "out", "next")
        assert names(place / "out") == {*NAMES, "notes"} and names(place) == {"out"}
    assert seen == {"old", "new"}


def test_a_lock_admits_one_at_a_time(tmp_path):
    count = tmp_path / "count"
    count.write_text("0")

    def add_ten():
        for _ in range(10):
            with locked(tmp_path):
                write_bytes(count, str(int(count.read_text()) + 1).encode())

    threads = [threading.Thread(target=add_ten) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert count.read_text() == "30"
