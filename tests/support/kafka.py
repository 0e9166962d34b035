"""A real Apache Kafka broker on loopback, with a listener for each security protocol."""

import socket
import subprocess
import uuid

import pytest

from tests.support.broker_jars import classpath, missing_tools
from tests.support.certificates import make_certificates
from tests.support.servers import Restartable, free_ports, start_server
from tests.support.sign_in import AUDIENCE, ISSUER, public_keys

USERNAME = "ragmon"
PASSWORD = "broker-test-password"
PROTOCOLS = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
SCRAM = ["SCRAM-SHA-256", "SCRAM-SHA-512"]
JAVA = [
    "java",
    "-Xmx384m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]
LOGIN_MODULES = {
    "plain": f'plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";',
    **{mechanism.lower(): "scram.ScramLoginModule required;" for mechanism in SCRAM},
    "oauthbearer": "oauthbearer.OAuthBearerLoginModule required;",
}


class Broker(Restartable):
    """One KRaft node that keeps its data in `folder`. Use it as a context manager.

    With `joining`, it is a second broker in that node's cluster.
    """

    def __init__(self, folder, joining=None):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self._joining = joining
        self.certificates = make_certificates(folder)
        self._public_keys = folder / "jwks.json"
        ports = free_ports([*PROTOCOLS, "CONTROLLER"])
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        self.servers = self.addresses["PLAINTEXT"]
        self._properties = folder / "server.properties"
        self._log = folder / "broker.log"

    def __enter__(self):
        _, certificate, key = self.certificates
        (self.folder / "keystore.pem").write_text(key.read_text() + certificate.read_text())
        self._public_keys.write_text(public_keys())
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in self._settings().items()))
        users = [f"--add-scram={m}=[name={USERNAME},password={PASSWORD}]" for m in SCRAM]
        cluster = "--cluster-id=cmFnbW9uLXRlc3QtYnJrcg"
        tool = ["kafka.tools.StorageTool", "format", cluster, "-c", self._properties, *users]
        subprocess.run([*JAVA, "-cp", classpath(), *tool], check=True, stdout=subprocess.DEVNULL)
        self.start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def start(self):
        keys = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self._public_keys.as_uri()}"
        command = [*JAVA, keys, "-cp", classpath(), "kafka.Kafka", self._properties]
        self._process = start_server(command, self._log, self._connect)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def admin(self):
        from kafka import KafkaAdminClient

        return KafkaAdminClient(bootstrap_servers=self.servers, bootstrap_timeout_ms=120_000)

    def producer(self, **options):
        from kafka import KafkaProducer

        defaults = {"linger_ms": 20, "batch_size": 512 * 1024, "enable_idempotence": False}
        return KafkaProducer(bootstrap_servers=self.servers, **(defaults | options))

    def create_topic(self, partitions=1, name=None, replicas=None):
        """`replicas` gives the node ids for each partition, the leader first."""
        layout = {"assignments": replicas} if replicas else {"num_partitions": partitions}
        name = name or f"logs-{uuid.uuid4().hex[:8]}"
        with self.admin() as admin:
            admin.create_topics({name: layout})
            admin.wait_for_topics([name], timeout_ms=120_000)
        return name

    def send(self, topic, payloads, partition=None, timestamp_ms=None, **options):
        """Returns once the broker has every payload."""
        with self.producer(**options) as producer:
            # The key lets a payload be None, which is a tombstone.
            sent = [
                producer.send(topic, payload, b"%d" % n, None, partition, timestamp_ms)
                for n, payload in enumerate(payloads)
            ]
            producer.flush()
            for receipt in sent:
                receipt.get()

    def _connect(self):
        socket.create_connection(self.servers.split(":")).close()
        self.admin().close()

    def _settings(self):
        logins = {
            f"listener.name.{listener}.{mechanism}.sasl.jaas.config": (
                f"org.apache.kafka.common.security.{module}"
            )
            for listener in ["sasl_plaintext", "sasl_ssl"]
            for mechanism, module in LOGIN_MODULES.items()
        }
        logins |= {
            f"listener.name.{listener}.oauthbearer.sasl.server.callback.handler.class": (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"
            )
            for listener in ["sasl_plaintext", "sasl_ssl"]
        }
        listeners = PROTOCOLS if self._joining else self.addresses
        return logins | {
            "process.roles": "broker" if self._joining else "broker,controller",
            "node.id": 2 if self._joining else 1,
            "controller.quorum.voters": f"1@{(self._joining or self).addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://{self.addresses[name]}" for name in listeners),
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in PROTOCOLS)]
            ),
            "log.dirs": self.folder / "data",
            "sasl.enabled.mechanisms": ",".join(["PLAIN", *SCRAM, "OAUTHBEARER"]),
            "sasl.oauthbearer.jwks.endpoint.url": self._public_keys.as_uri(),
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "sasl.oauthbearer.expected.issuer": ISSUER,
            # With this, a connection is closed when its token expires, unless it signs in again.
            "connections.max.reauth.ms": 3_600_000,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "keystore.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificates.authority,
            "ssl.client.auth": "required",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "log.cleaner.dedupe.buffer.size": 2**21,
            "num.network.threads": 1,
            "num.io.threads": 2,
            # A busy test machine must not make the controller fence its only broker.
            "broker.session.timeout.ms": 60_000,
        }


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    if missing := missing_tools():
        pytest.skip(f"a real Kafka broker needs {', '.join(missing)}")
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running
