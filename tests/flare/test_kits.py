"""Provisioning, and the kits that a party refuses to start with."""

import json
import shutil
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from celltide import CelltideError
from celltide.cli import app

kits = pytest.importorskip("celltide.flare.kits")


def provision(out, *options):
    return CliRunner().invoke(app, ["federation", "provision", "--out", str(out), *options])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    out = tmp_path_factory.mktemp("provisioned") / "kits"
    assert provision(out, "--host", "hub.example", "--sites", "north, ../Süd,server").exit_code == 0
    return out


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "kits")


def test_each_kit_is_private_and_has_a_key_of_its_own(original):
    folders = list(original.iterdir())
    assert len({(folder / kits.KEY).read_bytes() for folder in folders}) == len(folders) == 6
    assert {folder.stat().st_mode & 0o777 for folder in folders} == {0o700}
    assert {(folder / kits.KEY).stat().st_mode & 0o777 for folder in folders} == {0o600}
    site = kits.load_kit(original / kits.identity("../Süd"), "site")
    assert (site.name, site.address, site.sites) == ("../Süd", "hub.example:8002", ())


def test_adding_a_site_changes_only_the_lists_of_sites(out):
    before = contents(out)
    result = provision(out, "--sites", "east,north", "--json")
    assert json.loads(result.stdout)["written"] == [str(out / "site-east")]
    changed = {path for path, content in before.items() if path.read_bytes() != content}
    assert changed == {out / "admin" / kits.FACTS, out / "authority" / kits.FACTS}
    assert kits.load_kit(out / "admin", "admin").sites == ("../Süd", "east", "north", "server")
    assert (out / "site-east" / kits.ROOT).read_bytes() == before[out / "admin" / kits.ROOT]


def test_a_kit_that_has_been_handed_out_is_not_issued_again_unasked(out):
    for name in ("coordinator", "site-north"):
        shutil.rmtree(out / name)
    result = provision(out, "--sites", "east", "--json")
    assert json.loads(result.stdout)["written"] == [str(out / "site-east")]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--sites", "a"], "--host must be"),
        (["--sites", "a", "--host", "https://hub:1"], "--host must be"),
        (["--sites", "a,,b", "--host", "hub"], "'' cannot be a site's name"),
        (["--sites", "a,A", "--host", "hub"], "the same name"),
    ],
)
def test_a_mistake_writes_nothing(tmp_path, options, words):
    result = provision(tmp_path / "kits", *options)
    assert result.exit_code == 2 and words in result.stderr
    assert not list(tmp_path.iterdir())


def test_an_existing_federation_or_folder_is_not_replaced(out):
    before = contents(out)
    assert "holds a federation at" in provision(out, "--sites", "a", "--host", "other").stderr
    assert "is not empty" in provision(out.parent, "--sites", "a", "--host", "other").stderr
    assert contents(out) == before


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda kit: (kit / kits.KEY).chmod(0o640), "open to other users"),
        (lambda kit: shutil.copy(kit.parent / "admin" / kits.KEY, kit), "mixes files"),
        (lambda kit: (kit / kits.ROOT).write_text("?"), "damaged"),
        (lambda kit: (kit / kits.FACTS).write_text("[]"), "damaged"),
        (lambda kit: (kit / kits.FACTS).write_text('{"format": 99}'), "upgrade celltide"),
        (lambda kit: shutil.copy(kit.parent / "admin" / kits.FACTS, kit), "the admin's kit"),
        (lambda kit: (kit / kits.FACTS).unlink(), "is not a kit"),
    ],
)
def test_a_spoilt_kit_is_refused(out, spoil, words):
    spoil(out / "site-north")
    with pytest.raises(CelltideError, match=words):
        kits.load_kit(out / "site-north", "site")


def test_an_expired_kit_is_refused(out, monkeypatch):
    class Later(kits.datetime):
        @classmethod
        def now(cls, zone):
            return super().now(zone) + timedelta(days=361)

    monkeypatch.setattr(kits, "datetime", Later)
    with pytest.raises(CelltideError, match="provision new kits"):
        kits.load_kit(out / "site-north", "site")
