"""Queries a Delta table with Spark, on loopback and in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.broker_jars import jars_of

_PROGRAM = """
import json, sys
from pyspark.sql import SparkSession

options, lake, query = json.load(sys.stdin)
spark = SparkSession.builder.config(map=options).getOrCreate()
spark.read.format("delta").load(lake).createTempView("requests")
print(json.dumps([row.asDict() for row in spark.sql(query).collect()]))
"""
_OPTIONS = {
    "spark.master": "local[1]",
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    # The rest only save CPU on a small table.
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xverify:none",
}


@pytest.fixture
def spark_sql(tmp_path):
    """`spark_sql(lake, query)`, in which the table is `requests`."""
    if not (find_spec("pyspark") and shutil.which("java") and shutil.which("mvn")):
        pytest.skip("pyspark, Java or Maven is not installed")
    jars = jars_of(Path(__file__).with_name("delta-pom.xml")).glob("delta-*.jar")
    options = _OPTIONS | {"spark.driver.extraClassPath": os.pathsep.join(map(str, jars))}

    def run(lake, query):
        ended = subprocess.run(
            [sys.executable, "-c", _PROGRAM],
            input=json.dumps([options, lake, query]),
            env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert ended.returncode == 0, ended.stderr[-5000:]
        return json.loads(ended.stdout.splitlines()[-1])

    return run
