import pytest

from tests.support.gateway import Gateway, agents_config
from tests.support.opencode_standin import StandIn
from tests.support.postgres import Postgres

DATABASES = ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)]


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def standin():
    with StandIn() as server:
        yield server


def _database(request, folder):
    if request.param == "sqlite":
        return f"sqlite:///{folder / 'journal.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(params=DATABASES)
def database(request, tmp_path):
    return _database(request, tmp_path)


@pytest.fixture(scope="module", params=DATABASES)
def module_database(request, tmp_path_factory):
    return _database(request, tmp_path_factory.mktemp("journal"))


@pytest.fixture(scope="session", params=DATABASES)
def gateway(request, tmp_path_factory, standin):
    """Shared, so a test must look at its own runs only."""
    folder = tmp_path_factory.mktemp("gateway")
    config = 'allowed_hosts = ["Stopline.example"]\n' + agents_config(standin.url)
    environment = {"OPENCODE_SERVER_PASSWORD": "opencode-6d2f9a1c", "PROVIDER_API_KEY": "provider-1b7e5c3a"}
    with Gateway(folder, config, environment, _database(request, folder)) as running:
        yield running
        assert "Traceback" not in running.log()
