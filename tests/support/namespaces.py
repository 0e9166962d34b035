"""Two hosts on a network of their own, which reaches nothing else. They need no root."""

import shlex
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.prometheus import program

# From the range that is set aside for documentation.
SERVER, CLIENT = "192.0.2.1", "192.0.2.2"


class Host:
    """A network namespace, which lasts as long as the process that holds it."""

    def __init__(self, stack, *unshare):
        holder = subprocess.Popen(
            [*unshare, "--net", "sh", "-c", "echo ready; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not stack.enter_context(holder).stdout.readline():
            pytest.skip("This user may not make a network namespace")
        self.pid = str(holder.pid)
        self.enter = ["nsenter", "--target", self.pid, "--user", "--net", "--preserve-credentials"]

    def run(self, *command):
        arguments = [*self.enter, *map(str, command)]
        return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout

    def wrap(self, executable, path):
        """A program at `path` that runs `executable` on this host."""
        path.write_text(f'#!/bin/sh\nexec {shlex.join([*self.enter, executable])} "$@"\n')
        path.chmod(0o700)
        return path


@pytest.fixture(scope="module")
def hosts():
    """The server and the client, at the two ends of a cable."""
    ip, unshare = program("ip"), program("unshare")
    with ExitStack() as stack:
        server = Host(stack, unshare, "--map-root-user")
        client = Host(stack, *server.enter, unshare)
        server.run(ip, *f"link add eth0 type veth peer name eth0 netns {client.pid}".split())
        for host, address in ((server, SERVER), (client, CLIENT)):
            host.run(ip, "address", "add", f"{address}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                host.run(ip, "link", "set", device, "up")
        yield server, client
