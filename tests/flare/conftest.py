import signal
from contextlib import closing
from importlib.util import find_spec

import pytest
from flare.hosts import SITES, Federation, Host


@pytest.fixture(scope="session", autouse=True)
def needs_flare():
    if not find_spec("nvflare"):
        pytest.skip("nvflare is not installed")


@pytest.fixture
def host(tmp_path):
    with closing(Host(tmp_path)) as alone:
        yield alone


@pytest.fixture(scope="session")
def standing(tmp_path_factory):
    with closing(Federation(tmp_path_factory.mktemp("federation"))) as federation:
        yield federation


@pytest.fixture
def federation(standing, tmp_path):
    """One federation serves all tests. Each finds every party up, warm and without a run."""
    parties, standing.clean = standing.parties, getattr(standing, "clean", False)
    for site in SITES:
        standing.hosts[site].plug(True)
    for name in ("coordinator", *SITES):
        if name in parties and parties[name].alive:
            parties[name].popen.send_signal(signal.SIGCONT)
        else:
            standing.start(name)
            standing.clean = False
    if not standing.clean:
        for site in SITES:
            parties[site].says("has logged in")
        standing.train(tmp_path / "warm", "--rounds", 1, "--quorum", 1, "--overwrite").end()
    standing.clean = True
    yield standing
    for process in (*standing.hosts["admin"].processes, *standing.hosts["spare"].processes):
        standing.clean &= not process.alive  # a test that failed may leave its run going
        process.kill()
