import os
import secrets
from contextlib import contextmanager

import pytest

from ctxkeeper.store import open_store


@contextmanager
def empty_postgres():
    """The URL of a new schema on the test server."""
    server = os.environ.get("CTXKEEPER_TEST_POSTGRES")
    if not server:
        pytest.skip("CTXKEEPER_TEST_POSTGRES is not set; .ci/postgres starts a server")
    import psycopg

    schema = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE SCHEMA {schema}")
        yield f"{server}?options=-csearch_path%3D{schema}"
        admin.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def memory_url():
    return "memory"


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'chats.db'}"


@pytest.fixture
def postgres_url():
    with empty_postgres() as url:
        yield url


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["sqlite", "postgres"])
def sql_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def opened():
    """`open_store`, with each store closed after the test."""
    stores = []

    def open_one(url, **options):
        stores.append(open_store(url, **options))
        return stores[-1]

    yield open_one
    for store in stores:
        store.close()


@pytest.fixture
def store(url, opened):
    return opened(url)
