"""A real Firefox, driven through its own Marionette protocol, which needs no driver program."""

import json
import shutil
import socket
import subprocess

import pytest

from tests.support.daemon import eventually

# A free port, and no name is ever looked up, so that Firefox cannot call home.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "fission.autostart": False}


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._read()
        self.send("NewSession")

    def send(self, command, **arguments):
        message = json.dumps([0, 1, f"WebDriver:{command}", arguments]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._read()
        assert error is None, error
        return result.get("value")

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[])

    def _read(self):
        length = b""
        while (digit := self._stream.read(1)) not in (b":", b""):
            length += digit
        return json.loads(self._stream.read(int(length)))


@pytest.fixture
def firefox(tmp_path):
    found = shutil.which("firefox-esr") or shutil.which("firefox")
    executable = found or pytest.skip("Firefox is not on PATH")
    profile = tmp_path / "firefox"
    profile.mkdir()
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    process = subprocess.Popen(
        [executable, "--headless", "--marionette", "--no-remote", "--profile", profile],
        env={"HOME": str(profile)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        announced = profile / "MarionetteActivePort"
        port = eventually(lambda: announced.exists() and announced.read_text(), 120, "Firefox")
        with (
            socket.create_connection(("127.0.0.1", int(port)), timeout=120) as connection,
            connection.makefile("rwb") as stream,
        ):
            yield Firefox(stream)
    finally:
        process.kill()
        process.wait()
