"""Real nginx, serving the site in deploy/ with only its addresses and paths changed."""

import re
import socket
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import trustme

from tests.support.programs import ROOT, eventually, free_port, program

MAIN = """
daemon off;
master_process off;
pid {folder}/nginx.pid;
events {{}}
http {{
    gzip on;
    gzip_types *;
    client_body_temp_path {folder}/body;
    proxy_temp_path {folder}/proxy;
    fastcgi_temp_path {folder}/fastcgi;
    uwsgi_temp_path {folder}/uwsgi;
    scgi_temp_path {folder}/scgi;
    access_log off;
    include {folder}/site.conf;
}}
"""


class Site(NamedTuple):
    url: str
    trust: ssl.SSLContext
    folder: Path

    def logs(self):
        return "".join(log.read_text() for log in self.folder.glob("*.log"))


@contextmanager
def nginx(folder, ports, tls=False, site=None):
    """Serve the replicas on loopback `ports`, with every file under `folder`. `site` replaces ours."""
    folder.mkdir(exist_ok=True)
    port = free_port()
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_pem.write_to_path(folder / "privkey.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "fullchain.pem")
    trust = ssl.create_default_context()
    authority.configure_trust(trust)

    site = site or (ROOT / "deploy/nginx/stopline.conf").read_text()
    site = re.sub(
        r"(?: +server [\d.]+:\d+(.*)\n)+",
        lambda servers: "".join(f"server 127.0.0.1:{replica}{servers[1]}\n" for replica in ports),
        site,
    )
    site = site.replace("listen 443 ssl", f"listen 127.0.0.1:{port}{' ssl' if tls else ''}")
    (folder / "site.conf").write_text(re.sub("/etc/ssl/stopline|/var/log/nginx", str(folder), site))
    (folder / "nginx.conf").write_text(MAIN.format(folder=folder))

    def listening():
        assert process.poll() is None, (folder / "main.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [program("nginx"), "-e", folder / "main.log", "-c", folder / "nginx.conf"]
    with subprocess.Popen(command) as process:
        try:
            eventually(listening)
            yield Site(f"{'https' if tls else 'http'}://127.0.0.1:{port}", trust, folder)
        finally:
            process.terminate()
