"""Make the fixture of the current journal format: `python -m tests.gateway.record_format`."""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from stopline_gateway.journal.tables import FORMAT
from tests.support.gateway import TOKEN, Gateway, failure
from tests.support.programs import eventually, free_port

FORMATS = Path(__file__).parent / "formats"
CONFIG = f"""
[agents.single]
command = ["sleep", "5"]
concurrency = 1
[agents.echo]
command = ["cat"]
[upstreams.down]
url = "http://127.0.0.1:{free_port()}"
retries = 0
"""


def main():
    with tempfile.TemporaryDirectory() as folder, Gateway(folder, CONFIG) as gateway:
        gateway.run("echo", "Déjà vu")
        gateway.report(
            failure=failure(), origin={"repository": "acme/shop", "job_url": "https://ci.example/1"}
        )
        gateway.client.post("/relay/down/v1/messages", json={}, headers={"Authorization": "Bearer dummy"})
        eventually(lambda: gateway.get("/v1/relay/events")["events"])
        request = {"agent": "single", "prompt": "first"}
        running = gateway.client.post("/v1/runs", json=request, headers={"Idempotency-Key": "key"}).json()[
            "id"
        ]
        eventually(lambda: [a for a in gateway.record(running)["attempts"] if a["handle"]])
        served = {
            "request": request,
            "running": running,
            "queued": gateway.submit("single", f"with {TOKEN} in it")["id"],
            "failed_in_ci": gateway.get("/v1/runs", state="failed", surface="action")["runs"],
            "events": gateway.history(),
        }
        gateway.kill()
        FORMATS.mkdir(exist_ok=True)
        with closing(sqlite3.connect(f"{folder}/journal.db")) as connection:
            (FORMATS / f"{FORMAT}.sql").write_text("\n".join(connection.iterdump()) + "\n")
        (FORMATS / f"{FORMAT}.json").write_text(json.dumps(served) + "\n")


if __name__ == "__main__":
    main()
