import os
import uuid
from urllib.parse import urlsplit

import pytest

from tests.log.server import VARIABLE


@pytest.fixture(scope="session")
def server_address():
    if VARIABLE not in os.environ:
        pytest.skip(f"{VARIABLE} does not name a PostgreSQL server.")
    return os.environ[VARIABLE]


@pytest.fixture
def new_experiment(server_address):
    """Gives the address of a new experiment each time, and drops them all afterwards."""
    import psycopg

    names = []

    def new():
        names.append(uuid.uuid4().hex)
        return f"{server_address}{'&' if '?' in server_address else '?'}experiment={names[-1]}"

    yield new
    with psycopg.connect(server_address, autocommit=True) as connection:
        for name in names:
            connection.execute(f'DROP SCHEMA IF EXISTS "pmbandit_{name}" CASCADE')


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def new_storage(request, tmp_path):
    """Gives a new place for a log each time, in each kind of store."""
    if request.param == "postgres":
        return request.getfixturevalue("new_experiment")
    return lambda: None if request.param == "memory" else tmp_path / f"{uuid.uuid4().hex}.db"


@pytest.fixture
def storage(new_storage):
    return new_storage()


@pytest.fixture
def new_database(server_address):
    """Gives the address of a database of its own, made with some options."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"

    def new(options="", *statements):
        with psycopg.connect(server_address, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 {options}")
        address = urlsplit(server_address)._replace(path=f"/{name}").geturl()
        with psycopg.connect(address, autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement.format(name))
        return address

    yield new
    with psycopg.connect(server_address, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
