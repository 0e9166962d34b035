"""What the servers of tests share. All of them listen on loopback."""

import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import httpx

from tests.support.daemon import eventually


def free_ports(names):
    """A different one for each name."""
    with ExitStack() as held:
        return {
            name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in names
        }


def free_port():
    return free_ports(["any"])["any"]


def start_server(command, log_path, probe, **options):
    """Returns the process once `probe` raises no error of the network."""
    with log_path.open("a") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, **options)

    def is_ready():
        assert process.poll() is None, f"{command[0]} ended"
        try:
            probe()
        except (OSError, httpx.HTTPError):
            return False
        return True

    try:
        eventually(is_ready, 300, f"{command[0]} to start")
    except BaseException as error:
        process.kill()
        process.wait()
        error.add_note(log_path.read_text()[-3000:])
        raise
    return process


class Restartable:
    """For a server that has `start` and `stop`."""

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()


class InThread:
    """Makes a server of `socketserver` serve for the length of a `with` block."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
