"""Open kafka-python clients from the settings, and say in plain words why one cannot connect."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka.errors import (
    AuthorizationError,
    CorruptRecordError,
    GroupAuthorizationFailedError,
    InconsistentGroupProtocolError,
    InvalidSessionTimeoutError,
    KafkaError,
)

from monitor.config.kafka import KafkaSettings
from monitor.errors import RagmonError
from monitor.ingest.kafka import sign_in, tls
from monitor.ingest.kafka.internals import Connections

_TIMEOUT_MS = 10_000


class KafkaUnavailable(RagmonError):
    """Kafka cannot be read just now."""


@contextmanager
def open_client(client_type: Any, settings: KafkaSettings, **options: Any) -> Iterator[Any]:
    """A connected KafkaConsumer or KafkaAdminClient."""
    options |= _connection_options(settings)
    connections = Connections(**options)
    try:
        try:
            client = client_type(kafka_client=lambda **_: connections.network, **options)
        except KafkaError as error:
            cause = next(iter(connections.failures.values()), error)
            raise KafkaUnavailable(explain(cause, settings)) from None
        with client:
            yield client
    finally:
        connections.network.close()


def explain(error: BaseException, settings: KafkaSettings) -> str:
    if isinstance(error, RagmonError):
        return str(error)
    text = str(error) or type(error).__name__
    if isinstance(error, GroupAuthorizationFailedError):
        fix = f"allow this user to read the group {settings.group_id}, which replicas need"
    elif isinstance(error, InconsistentGroupProtocolError):
        fix = (
            f"the group {settings.group_id} is in use by another application, or by replicas with "
            "another store.lake_url, so give this store a kafka.group_id of its own"
        )
    elif isinstance(error, InvalidSessionTimeoutError):
        fix = "set kafka.session_timeout_seconds within the broker's group.*.session.timeout.ms"
    elif isinstance(error, AuthorizationError):
        fix = f"allow this user to describe and read {' and '.join(settings.topics)}"
    elif isinstance(error, CorruptRecordError):
        fix = "the broker holds a damaged batch; pass it with kafka-delete-records.sh"
    elif "Sasl" in type(error).__name__:
        fix = sign_in.after_refusal(settings)
    elif about_tls := tls.advice(text, settings, "kafka"):
        fix = about_tls
    else:
        fix = "check that the broker runs, kafka.bootstrap_servers and kafka.security_protocol"
    return f"Cannot read from Kafka at {', '.join(settings.bootstrap_servers)} ({text}); {fix}"


def _connection_options(settings: KafkaSettings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap_servers": settings.bootstrap_servers,
        "client_id": "ragmon",
        "security_protocol": settings.security_protocol,
        "bootstrap_timeout_ms": _TIMEOUT_MS // 2,
        "request_timeout_ms": _TIMEOUT_MS,
        "reconnect_backoff_max_ms": 2000,
        "receive_message_max_bytes": 128 * 2**20,
    }
    if "SSL" in settings.security_protocol:
        options["ssl_context"] = tls.context(settings, "kafka")
    if "SASL" in settings.security_protocol:
        options |= sign_in.options(settings)
    return options
