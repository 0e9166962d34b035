"""Open kafka-python clients from the settings, and say in plain words why one cannot connect."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka.errors import AuthorizationError, CorruptRecordError, KafkaError

from monitor.config.kafka import KafkaSettings
from monitor.errors import InputError, RagmonError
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
    text = str(error) or type(error).__name__
    if isinstance(error, AuthorizationError):
        fix = f"allow this user to describe and read {' and '.join(settings.topics)}"
    elif isinstance(error, CorruptRecordError):
        fix = "the broker holds a damaged batch; pass it with kafka-delete-records.sh"
    elif "Sasl" in type(error).__name__:
        fix = "check kafka.sasl_username, kafka.sasl_password and kafka.sasl_mechanism"
    elif "CERTIFICATE_VERIFY_FAILED" in text:
        fix = "set kafka.ssl_cafile to the authority that signed the broker's certificate"
    elif "certificate" in text.lower():
        fix = "the broker wants a client certificate: check kafka.ssl_certfile"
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
        options["ssl_context"] = _tls_context(settings)
    if settings.sasl_password:
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.sasl_username
        options["sasl_plain_password"] = settings.sasl_password.get_secret_value()
    return options


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ssl_cafile)
    except OSError as error:
        raise InputError(f"kafka.ssl_cafile: cannot use {settings.ssl_cafile} ({error})") from None
    if settings.ssl_certfile:
        # Never None, which would make OpenSSL ask for the password on the terminal.
        password = settings.ssl_password.get_secret_value() if settings.ssl_password else ""
        try:
            context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile, password)
        except OSError as error:
            raise InputError(
                f"kafka.ssl_certfile: cannot use {settings.ssl_certfile} ({error}); "
                "check it, kafka.ssl_keyfile and kafka.ssl_password"
            ) from None
    return context
