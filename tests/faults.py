"""Ways to hold a program still, break its store, and see what the store has kept."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import tempfile
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import sqlalchemy as sa
from support import free_port

_commit_watchers = []


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def in_background(function, *args):
    """A future. Its thread is a daemon, so a test that fails still ends."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Gate:
    """Holds whoever calls it, until it is opened."""

    def __init__(self):
        self.arrivals = []
        self._is_open = threading.Event()
        self.open = self._is_open.set

    def __call__(self):
        self.arrivals.append(True)
        assert self._is_open.wait(30), "the gate was never opened"

    def wait_for(self, count=1):
        until(lambda: len(self.arrivals) >= count)


def everything_in(database):
    """All bytes of a SQLite store's files, or all rows of a PostgreSQL database, as text."""
    if not database.startswith("postgresql:"):
        store = Path(database)
        files = [f for f in store.parent.rglob("*") if f.is_file() and store.name in str(f)]
        return "".join(file.name + file.read_bytes().decode("latin-1") for file in files)
    import psycopg

    with psycopg.connect(database) as connection:
        tables = connection.execute("SELECT relid::regclass::text FROM pg_stat_user_tables")
        rows = (connection.execute(f"SELECT t::text FROM {name} t") for (name,) in list(tables))
        return str([list(each) for each in rows])


@contextlib.contextmanager
def locked(database):
    """Another connection keeps every writer of the store waiting."""
    if database.startswith("postgresql:"):
        import psycopg

        with psycopg.connect(database) as connection:
            names = connection.execute("SELECT relid::regclass::text FROM pg_stat_user_tables")
            connection.execute(f"LOCK {', '.join(name for (name,) in names)} IN EXCLUSIVE MODE")
            yield
    else:
        with contextlib.closing(sqlite3.connect(database, check_same_thread=False)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


@sa.event.listens_for(sa.Engine, "commit")
def _tell_watchers(connection):
    for watcher in list(_commit_watchers):
        watcher(connection.connection.dbapi_connection)


@contextlib.contextmanager
def at_commit(number, action):
    """Calls `action(connection)` just before a commit. Gives a list that is empty till then."""
    commits, reached = iter(range(10**9)), []

    def watch(connection):
        if next(commits) == number:
            reached.append(True)
            action(connection)

    _commit_watchers.append(watch)
    try:
        yield reached
    finally:
        _commit_watchers.remove(watch)


class Postgres:
    """A server that a test may stop, on loopback."""

    def __enter__(self):
        self._folder, self._port = tempfile.mkdtemp(), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"
        self._run("initdb", *"-U postgres -A trust -E UTF8 --no-locale --no-sync".split())
        self.start()
        return self

    def __exit__(self, *_):
        with contextlib.suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self._folder)

    def _run(self, name, *arguments):
        command = [Path(os.environ["POSTGRES_PROGRAMS"], name), "-D", "data", *arguments]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(command, check=True, cwd=self._folder, user=self._user, **quiet)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} -F"
        self._run("pg_ctl", "-l", "log", "-o", options, "start")

    def stop(self):
        self._run("pg_ctl", "-m", "fast", "stop")

    def restart(self):
        self.stop()
        self.start()
