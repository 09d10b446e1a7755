"""A real PostgreSQL server in a scratch folder."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.support.programs import eventually, free_port, program

PASSWORD = "pg-4f8a1c6e2b9d"


class Postgres:
    def __init__(self, durable=False):
        self.port = free_port()
        self._durable = durable  # a restart of the server alone loses nothing even without fsync
        self._numbers = itertools.count(1)
        # PostgreSQL refuses to run as root.
        self._user = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="stopline-postgres-"))
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, "nobody")
        options = ["--no-sync", "--locale=C", "-EUTF8", "-Ustopline", "--auth=password", "--pwfile=password"]
        subprocess.run(
            [program("initdb"), *options, "data"],
            cwd=self.folder,
            check=True,
            capture_output=True,
            **self._user,
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql://stopline:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def start(self):
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", *([] if self._durable else ["-F"])]
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [program("postgres"), "-D", "data", *options], cwd=self.folder, stderr=log, **self._user
            )
        eventually(self._accepts)

    def _accepts(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def stop(self):
        self._process.send_signal(signal.SIGINT)  # its "fast" shutdown: connections are cut
        self._process.wait(60)

    def new_database(self):
        name = f"journal_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Link:
    """The network between one gateway and PostgreSQL, which a test can break."""

    def __init__(self, postgres):
        self.up = True
        self.lose_answer_to_commit_of = None  # bytes that the transaction holds
        self.answers_lost = 0
        self._postgres = postgres
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    def url(self, direct):
        through = direct.replace(f":{self._postgres.port}/", f":{self._listener.getsockname()[1]}/")
        return f"{through}?sslmode=disable"

    def cut(self):
        self.up = False
        sockets, self._sockets = self._sockets, []
        _close(*sockets)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if not self.up:
                    client.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self._postgres.port))
                self._sockets += [client, server]
                for pair in ((client, server), (server, client)):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, target):
        doomed = False
        with suppress(OSError):
            while data := source.recv(65536):
                doomed = doomed or (self.lose_answer_to_commit_of or b"no such bytes") in data
                if doomed and b"COMMIT\0" in data and data.startswith(b"Q"):
                    self.lose_answer_to_commit_of = None
                    self.answers_lost += 1
                    _close(source)
                    target.sendall(data)
                    return  # the other pump closes the server's side once the commit is through
                target.sendall(data)
        _close(source, target)


def _close(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
