"""A real PostgreSQL server in a scratch folder."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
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
