"""A throwaway certificate authority, server certificate and password, for the secured servers."""

import secrets
import subprocess
from pathlib import Path

from deploy.local.processes import HOST


class Credentials:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.username = "chartstream"
        self.password = secrets.token_hex(16)
        self.authority = folder / "authority.crt"
        self.certificate = folder / "server.crt"
        self.key = folder / "server.key"
        authority_key = folder / "authority.key"
        _issue(self.authority, authority_key, "Local authority", ["keyUsage=critical,keyCertSign"])
        _issue(
            self.certificate,
            self.key,
            HOST,
            [f"subjectAltName=IP:{HOST}", "basicConstraints=CA:FALSE"],
            *("-CA", self.authority, "-CAkey", authority_key),
        )


def _issue(certificate: Path, key: Path, name: str, extensions: list[str], *signer: str | Path) -> None:
    command: list[str | Path] = ["openssl", "req", "-x509", "-nodes", "-days", "7", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", key, "-out", certificate]
    for extension in extensions:
        command += ["-addext", extension]
    subprocess.run([*command, *signer], check=True, capture_output=True)
