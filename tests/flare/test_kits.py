"""Provisioning, and the kits that a party refuses to start with."""

import json
import shutil
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from celltide import CelltideError
from celltide.cli import app
from celltide.flare import certificates, kits
from celltide.flare.certificates import Holder
from celltide.flare.identity import kit_identity
from celltide.flare.revocations import REVOKED, Revocations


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
    assert len({(folder / "key.pem").read_bytes() for folder in folders}) == len(folders) == 6
    assert {folder.stat().st_mode & 0o777 for folder in folders} == {0o700}
    assert {(folder / "key.pem").stat().st_mode & 0o777 for folder in folders} == {0o600}
    site = kits.load_kit(original / kits.common_name("../Süd"), "site")
    assert (site.name, site.address, site.sites) == ("../Süd", "hub.example:8002", ())


def test_adding_a_site_changes_only_the_lists_of_sites(out):
    before = contents(out)
    result = provision(out, "--sites", "east,north", "--json")
    assert json.loads(result.stdout)["written"] == [str(out / "site-east")]
    changed = {path for path, content in before.items() if path.read_bytes() != content}
    assert changed == {out / "admin" / kits.DESCRIPTION, out / "authority" / kits.DESCRIPTION}
    assert kits.load_kit(out / "admin", "admin").sites == ("../Süd", "east", "north", "server")
    assert (out / "site-east" / "root.pem").read_bytes() == before[out / "admin" / "root.pem"]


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
        (lambda kit: (kit / "key.pem").chmod(0o640), "open to other users"),
        (lambda kit: shutil.copy(kit.parent / "admin" / "key.pem", kit), "mixes files"),
        (lambda kit: (kit / "root.pem").write_text("?"), "damaged"),
        (lambda kit: (kit / kits.DESCRIPTION).write_text("[]"), "damaged"),
        (lambda kit: (kit / kits.DESCRIPTION).write_text('{"format": 99}'), "upgrade celltide"),
        (lambda kit: shutil.copy(kit.parent / "admin" / kits.DESCRIPTION, kit), "the admin's kit"),
        (lambda kit: (kit / kits.DESCRIPTION).unlink(), "is not a kit"),
    ],
)
def test_a_spoilt_kit_is_refused(out, spoil, words):
    spoil(out / "site-north")
    with pytest.raises(CelltideError, match=words):
        kits.load_kit(out / "site-north", "site")


def test_an_expired_kit_is_refused(out, monkeypatch):
    class Later(certificates.datetime):
        @classmethod
        def now(cls, zone):
            return super().now(zone) + timedelta(days=361)

    monkeypatch.setattr(certificates, "datetime", Later)
    with pytest.raises(CelltideError, match="provision new kits"):
        kits.load_kit(out / "site-north", "site")


def revoke(*arguments):
    return CliRunner().invoke(app, ["federation", "revoke", *map(str, arguments)])


def holder(folder, role="site"):
    return Holder.of(kits.load_kit(folder, role).credentials.certificate)


def known_to_coordinator(out):
    return Revocations(kits.load_kit(out / "coordinator", "coordinator"))


def test_a_revoked_kit_is_replaced_and_no_other_is_touched(out):
    lost, other = holder(out / "site-north"), holder(out / "site-server")
    watching = known_to_coordinator(out)
    shutil.rmtree(out / "site-north")  # it was handed out, so the authority has no copy
    assert "copied into the coordinator's kit" in revoke(out / "site-north").stdout
    second = holder(out / "site-north")
    assert [watching.current().revokes(each) for each in (lost, second, other)] == [1, 0, 0]
    assert revoke(out / "site-north", out / "admin").exit_code == 0
    third = holder(out / "site-north")
    assert [watching.current().revokes(each) for each in (lost, second, third)] == [1, 1, 0]
    assert holder(out / "site-server") == other


def test_a_site_that_is_removed_can_come_back_with_a_new_kit(out):
    lost = holder(out / "site-north")
    assert revoke(out / "site-north", "--remove").exit_code == 0
    assert kits.load_kit(out / "admin", "admin").sites == ("../Süd", "server")
    assert not (out / "site-north" / "key.pem").exists()
    provision(out, "--sites", "north")
    revoked = known_to_coordinator(out).current()
    assert revoked.revokes(lost) and not revoked.revokes(holder(out / "site-north"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["site-nort"], "has no kit 'site-nort', only coordinator, admin"),
        (["authority"], "cannot be revoked"),
        (["admin", "--remove"], "has no site's kit 'admin'"),
    ],
)
def test_a_mistaken_revocation_changes_nothing(out, arguments, words):
    before = contents(out)
    assert words in revoke(out / arguments[0], *arguments[1:]).stderr
    assert contents(out) == before


def test_an_older_altered_or_half_copied_list_takes_nothing_back(out, tmp_path):
    lost = holder(out / "site-north")
    revoke(out / "admin")
    older = (out / "authority" / REVOKED).read_text()
    revoke(out / "site-north")
    path, watching = out / "coordinator" / REVOKED, known_to_coordinator(out)
    altered = json.dumps(json.loads(older) | {"number": 99})
    for text in (older, altered, older[:100]):
        path.write_text(text)
        assert watching.current().revokes(lost)
    with pytest.raises(CelltideError, match="damaged"):
        known_to_coordinator(out)


def test_a_site_keeps_the_list_that_the_coordinator_passes_on(out, tmp_path):
    kit = kits.load_kit(shutil.copytree(out / "site-server", tmp_path / "handed out"), "site")
    lost = holder(out / "site-north")
    provision(tmp_path / "other", "--host", "hub", "--sites", "north")
    for folder in (tmp_path / "other", out):
        assert not Revocations(kit, tmp_path).current().revokes(lost)
        revoke(folder / "site-north")
        Revocations(kit, tmp_path).receive(known_to_coordinator(folder).current())
    assert Revocations(kit, tmp_path).current().revokes(lost)


def test_a_signature_holds_for_its_site_its_data_its_federation_and_its_kit(out, tmp_path):
    def identity(folder):
        kit = kits.load_kit(folder, "site")
        return kit_identity(kit, Revocations(kit))

    provision(tmp_path / "other", "--host", "hub", "--sites", "north")
    signature = identity(out / "site-north").sign(b"keys")
    foreign = identity(tmp_path / "other" / "site-north").sign(b"keys")
    verify = identity(out / "site-server").verify
    assert verify("north", b"keys", signature)
    assert not verify("server", b"keys", signature)
    assert not verify("north", b"other keys", signature)
    assert not any(verify("north", b"keys", each) for each in (foreign, signature[:99], b""))
    revoke(out / "site-north")
    assert not verify("north", b"keys", signature)
    assert verify("north", b"keys", identity(out / "site-north").sign(b"keys"))
