"""A file system that can really be filled: a tmpfs in a mount namespace, which needs no root."""

import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.commands import RAGMON, Outcome
from tests.support.daemon import environment
from tests.support.prometheus import program

DISK_MIB = 64


class SmallDisk:
    def __init__(self, folder, holder):
        self.data_dir = folder / "data"
        """As the commands below see it."""
        self.from_outside = Path(f"/proc/{holder}/root{folder}")
        enter = ["nsenter", "--target", str(holder), "--user", "--mount", "--preserve-credentials"]
        self.ragmon_command = [*enter, f"--wd={Path.cwd()}", *RAGMON]

    def ragmon(self, *arguments, stdout=subprocess.PIPE, **settings):
        command = [*self.ragmon_command, *map(str, arguments)]
        env = environment(self.data_dir, **settings)
        done = subprocess.run(command, env=env, stdout=stdout, stderr=subprocess.PIPE, text=True)
        return Outcome(done.returncode, done.stdout, done.stderr)

    def fill(self):
        with suppress(OSError), (self.from_outside / "filler").open("ab", buffering=0) as filler:
            for _ in range(DISK_MIB * 16 + 1):
                filler.write(bytes(2**16))


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    script = f'mount -t tmpfs -o size={DISK_MIB}m tmpfs "$0" && echo ready && exec cat'
    command = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("This user may not mount a file system in a namespace")
        yield SmallDisk(folder, holder.pid)
