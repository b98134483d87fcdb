import json

import pytest
from typer.testing import CliRunner

from celltide.cli import app


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's folder and its figures."""
    folder = tmp_path_factory.mktemp("demo")
    done = CliRunner().invoke(app, ["demo", "--out", str(folder), "--json"], catch_exceptions=False)
    return folder, json.loads(done.stdout)
