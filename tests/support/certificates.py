"""A private authority as most guides make it, with no `keyUsage`, and a certificate from it."""

import ssl
import subprocess
from pathlib import Path
from typing import NamedTuple


class Certificates(NamedTuple):
    """The one certificate serves a server on 127.0.0.1, and a client."""

    authority: Path
    certificate: Path
    key: Path

    def server_context(self, *, ask_client=False):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.authority)
        context.load_cert_chain(self.certificate, self.key)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_mode = ssl.CERT_REQUIRED if ask_client else ssl.CERT_NONE
        return context


def make_certificates(folder):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for details in (
        "-subj /CN=test-authority -keyout authority.key -out authority.pem",
        "-subj /CN=test-server -keyout key.pem -out certificate.pem -CA authority.pem "
        "-CAkey authority.key -addext subjectAltName=IP:127.0.0.1 "
        "-addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {details}".split(), cwd=folder, check=True, capture_output=True)
    return Certificates(folder / "authority.pem", folder / "certificate.pem", folder / "key.pem")
