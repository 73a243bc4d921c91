"""The output writer: atomic, resumable, and never destructive."""

import errno
import hashlib
import json
import os
from pathlib import Path

import pytest

from fitgan import storage
from fitgan.errors import InputError
from fitgan.storage import MANIFEST_FILE, OutputWriter, list_outputs, write_record


def test_manifest_records_digests_and_whole_directories(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    with OutputWriter("~/out", "sample") as writer:
        assert not (tmp_path / "out").exists()
        writer.write("nested/a.png", b"a")
    with OutputWriter("~/out") as writer:
        writer.write("b.csv", "b")
    files = {name: hashlib.sha256(content).hexdigest() for name, content in (("nested/a.png", b"a"), ("b.csv", b"b"))}
    expected = {"format": 1, "files": files, "directory": True, "command": "sample"}
    assert json.loads((tmp_path / "out" / MANIFEST_FILE).read_text()) == expected
    with OutputWriter(tmp_path) as writer:
        writer.write("c.csv", "c")
    assert json.loads((tmp_path / MANIFEST_FILE).read_text())["directory"] is False


@pytest.mark.parametrize("renamed", [False, True])
def test_interrupted_writer_is_resumed(tmp_path, monkeypatch, renamed):
    interrupted_writer = OutputWriter(tmp_path, "segment")  # never exited, so its journal is not merged
    interrupted_writer.write("a.png", b"old")
    interrupted_writer.write("a.png", b"new")
    if not renamed:
        (tmp_path / "a.png").write_bytes(b"old")
    (tmp_path / ".partial-0-b.png").write_bytes(b"trunc")
    with (tmp_path / ".fitgan-outputs.journal").open("a") as journal:
        journal.write('\n["b.png", "12')
    assert list_outputs(tmp_path) == {"a.png"}
    with OutputWriter(tmp_path, "segment") as writer:
        writer.write("b.png", b"b")
    assert OutputWriter(tmp_path, "segment").is_unchanged("a.png") and not list(tmp_path.glob(".partial-*"))


def test_a_full_disk_names_the_file_and_allows_a_retry(tmp_path, monkeypatch):
    def fail_fsync(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, OutputWriter(tmp_path, "sample") as writer:
        writer.write("a.png", b"a")
        patch.setattr(os, "fsync", fail_fsync)
        with pytest.raises(InputError, match=r"Cannot write .*[/\\]b\.png: No space"):
            writer.write("b.png", b"b")
        with pytest.raises(InputError) as error, writer.stage_files() as staging_directory:
            write_record(staging_directory / "c.json", {}, 1)
        assert error.value.filename == str(tmp_path / "c.json")
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["a.png"]
    with OutputWriter(tmp_path, "sample") as writer:
        writer.write("a.png", b"again")
        writer.write("b.png", b"b")
    assert list_outputs(tmp_path) == {"a.png", "b.png"}


def test_edited_files_and_links_are_neither_replaced_nor_removed(tmp_path):
    with OutputWriter(tmp_path) as writer:
        for name in ("edited", "link", "unchanged"):
            writer.write(name, "output")
        (tmp_path / "edited").write_text("remark")
        (tmp_path / "link").unlink()
        (tmp_path / "link").symlink_to(tmp_path / "unchanged")
        for name in ("edited", "link"):
            with pytest.raises(InputError, match=f"{name} has been edited"):
                writer.write(name, "output")
        writer.remove("edited", "link", "unchanged")
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["edited", "link"]


def test_the_manifest_is_not_rewritten_for_each_file(tmp_path, monkeypatch):
    paths: list[Path] = []
    monkeypatch.setattr(storage, "write_record", lambda path, *rest: (paths.append(path), write_record(path, *rest)))
    with OutputWriter(tmp_path, "sample") as writer:
        for index in range(50):
            writer.write(f"{index}.png", b"")
    assert len(paths) == 2 and len(list_outputs(tmp_path)) == 50
