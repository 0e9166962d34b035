"""Fetch Apache Kafka, or other jars, with Maven, once, into the user's cache folder."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

POM = Path(__file__).with_name("kafka-pom.xml")
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def jar_folder(pom=POM):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    digest = hashlib.sha256(pom.read_bytes()).hexdigest()[:12]
    return cache / "ragmon" / f"{pom.stem.removesuffix('-pom')}-{digest}"


def missing_tools():
    needed = ["java", "openssl"] if jar_folder().exists() else ["java", "openssl", "mvn"]
    return [tool for tool in needed if not shutil.which(tool)]


def classpath():
    return str(jars_of(POM) / "*")


def jars_of(pom):
    folder = jar_folder(pom)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            jars = Path(scratch) / "jars"
            command = ["mvn", "-B", "-q", "-f", pom, COPY_JARS, f"-DoutputDirectory={jars}"]
            subprocess.run(command, check=True)
            # Moved whole, so that a download cut short is never taken for an installation.
            if not folder.exists():
                jars.rename(folder)
    return folder
