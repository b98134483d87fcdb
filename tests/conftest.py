import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from sql.server import running_postgresql

settings.register_profile(
    "celltide",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("celltide")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real traffic that CELLTIDE_DATA names."""
    folder = os.environ.get("CELLTIDE_DATA")
    if not folder:
        pytest.skip("CELLTIDE_DATA is not set")
    assert Path(folder).is_dir(), f"CELLTIDE_DATA names {folder}, which is not a folder"
    return Path(folder)


@pytest.fixture(scope="session")
def postgresql():
    """The URL of a PostgreSQL server of the tests' own. Its password is `PASSWORD`."""
    with running_postgresql() as url:
        yield url
