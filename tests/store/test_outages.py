"""A database that is down, frozen or locked."""

import socket
import sqlite3
import threading
import time
from contextlib import closing, suppress

import pytest
from sqlalchemy import make_url

from ctxkeeper.errors import StoreError
from ctxkeeper.store.base import Record


class Relay:
    """Stands between a store and the test server, to refuse, drop or hold its connections."""

    def __init__(self, url):
        server = make_url(url)
        self._server = server.host, server.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.url = server.set(host="127.0.0.1", port=self._listener.getsockname()[1]).render_as_string(False)
        self.accepting = True
        self.flowing = threading.Event()
        self.flowing.set()
        self.sends = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def drop(self, *more):
        for end in [*more, *self._sockets]:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.flowing.set()
        self.drop(self._listener)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if not self.accepting:
                    client.close()
                    continue
                server = socket.create_connection(self._server)
                self._sockets += [client, server]
                for ends in [(client, server, 1), (server, client, 0)]:
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target, is_from_client):
        with suppress(OSError):
            while data := source.recv(65_536):
                self.flowing.wait()
                self.sends += is_from_client
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


@pytest.fixture
def relay(postgres_url):
    with closing(Relay(postgres_url)) as relay:
        yield relay


def eventually(work):
    for _ in range(400):
        with suppress(StoreError):
            return work()
        time.sleep(0.05)
    return work()


def test_a_server_that_is_down_at_the_start_is_used_once_it_is_up(relay, opened, caplog):
    relay.accepting = False
    store = opened(relay.url)
    assert "tried again" in caplog.text
    with pytest.raises(StoreError, match="Cannot use the PostgreSQL store"):
        store.open("a")
    assert make_url(relay.url).password not in caplog.text
    relay.accepting = True
    assert store.open("a") == store.find("a")


def test_a_restart_between_two_calls_goes_unnoticed(relay, opened):
    store = opened(relay.url)
    first = store.open("a")
    relay.drop()
    assert store.open("a") == first
    relay.drop()
    store.append_history("a", 0, ["once"])
    assert store.history("a") == ["once"]


def test_each_step_of_a_request_is_one_round_trip(relay, opened):
    store = opened(relay.url)

    def request():
        token = store.open("a").token
        store.write(token, "kind", [Record("one", b"1"), Record("two", b"2")])
        store.read(token, "kind", ["one", "two"])

    request()  # connects
    relay.sends = 0
    request()
    assert relay.sends == 3


def test_a_frozen_server_is_given_up_on_and_taken_back(relay, opened):
    store = opened(f"{relay.url}&timeout=0.5")
    first = eventually(lambda: store.open("a"))
    relay.flowing.clear()
    with pytest.raises(StoreError, match=r"no answer in 0\.5 s"):
        store.open("a")
    with pytest.raises(StoreError, match=r"no answer in 0\.5 s"):  # a new try would fail to connect instead
        store.open("a")
    relay.flowing.set()
    assert eventually(lambda: store.open("a")) == first


def test_a_locked_file_is_waited_for_by_one_thread_and_taken_back(sqlite_url, tmp_path, opened):
    store = opened(f"{sqlite_url}?timeout=0.2")
    first = store.open("a")
    with closing(sqlite3.connect(tmp_path / "chats.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked"):
            store.open("a")
        with pytest.raises(StoreError, match="locked"):  # a read would succeed, were it tried
            store.find("a")
    assert eventually(lambda: store.open("a")) == first


def test_a_reader_that_holds_deleted_text_in_the_file_is_reported(sqlite_url, tmp_path, opened, caplog):
    store = opened(f"{sqlite_url}?timeout=0.2")
    store.open("a")
    with closing(sqlite3.connect(tmp_path / "chats.db")) as other:
        other.execute("BEGIN")
        other.execute("SELECT * FROM ctxkeeper_conversations")
        assert store.delete("a")
    assert "may stay in the files" in caplog.text
    assert eventually(store.conversations) == []
