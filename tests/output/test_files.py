import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.errors import InputError
from monitor.files import write_file, writing


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "baseline.json"
    write_file(path, b"old")
    with pytest.raises(InputError, match=r"baseline\.json: No space"), writing(path) as unfinished:
        unfinished.write_bytes(b"ne")
        raise OSError(28, "No space left on device")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_two_writers_of_one_file_do_not_mix(tmp_path):
    path = tmp_path / "baseline.json"
    with writing(path) as first:
        first.write_bytes(b"first")
        write_file(path, b"second")
    assert path.read_bytes() == b"first"


def test_a_link_and_a_mode_are_kept(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch()
    real.chmod(0o640)
    link.symlink_to(real)
    write_file(link, b"new")
    assert (link.is_symlink(), real.read_bytes(), mode(real)) == (True, b"new", 0o640)


def test_only_its_owner_can_read_a_private_file(tmp_path):
    path = tmp_path / "new" / "backup"
    write_file(path, b"1", private=True)
    assert (mode(path.parent), mode(path)) == (0o700, 0o600)
    path.chmod(0o644)
    write_file(path, b"2", private=True)
    assert mode(path) == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        pool.submit(write_file, pipe, b"report")
        assert pipe.read_bytes() == b"report"
    assert pipe.is_fifo()
