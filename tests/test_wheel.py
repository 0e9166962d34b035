import json
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.daemon import Daemon, eventually

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path, data_dir, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    # By way of the source archive, so that a file which it leaves out is missed too.
    subprocess.run([sys.executable, "-m", "build", "--outdir", "dist", ROOT], check=True)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    sources = {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "monitor").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert sources <= set(zipfile.ZipFile(wheel).namelist())

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "clean"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", "clean"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", wheel], check=True)
    demo = Daemon(data_dir, ("clean/bin/ragmon", "demo", "--json"), log__level="info")
    try:
        [printed] = eventually(
            lambda: [line for line in demo.log.splitlines(True) if line.endswith("]}\n")]
        )
        results = json.loads(printed)
        assert results["report"]["verdict"] == "drop"
        assert [incident["severity"] for incident in results["incidents"]] == ["alert"]
        assert "help-centre" in demo.http.get("/").text
    finally:
        status = demo.stop()
    assert status == 0
