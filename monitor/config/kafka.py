"""The Kafka source."""

import json
import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import NoDecode

from monitor.config.section import AbsolutePath, SettingsTable

_ANY_CASE = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
_SERVER = re.compile(r"(\w+://)?([\w.-]+|\[[0-9a-fA-F:.]+\])(:(?P<port>\d{1,5}))?")
# A list in an environment variable. An IPv6 address starts with a bracket too.
_JSON_LIST = re.compile(r'\s*\[\s*["\]]')


def _is_server(text: str) -> bool:
    found = _SERVER.fullmatch(text)
    return found is not None and int(found["port"] or 0) < 2**16


def _topic_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise ValueError("name one topic, in letters, digits, dots, hyphens and underscores")
    return name


Topic = Annotated[str, AfterValidator(_topic_name)]


class KafkaSettings(SettingsTable):
    bootstrap_servers: Annotated[list[str], NoDecode] = Field(default=[])
    """Brokers as `host:port`, in a list or separated by commas. Unset, Kafka is not used."""
    topic: Topic = "rag-logs"
    """The topic of log records, one JSON object in each Kafka record."""
    otlp_topic: Topic | None = None
    """A topic of OTLP traces, such as the OpenTelemetry Collector's `otlp_spans`."""
    group_id: str = "ragmon"
    """The consumer group that is told the stored offsets, so that lag tools work."""
    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], _ANY_CASE
    ] = "PLAINTEXT"
    """`PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`."""
    sasl_mechanism: Annotated[Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], _ANY_CASE] = (
        "PLAIN"
    )
    """`PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`."""
    sasl_username: str | None = None
    """The SASL user."""
    sasl_password: SecretStr | None = None
    """The SASL user's password."""
    ssl_cafile: AbsolutePath | None = None
    """A PEM file of the authorities that vouch for the brokers. Unset, the system's are used."""
    ssl_certfile: AbsolutePath | None = None
    """A PEM certificate, for brokers that ask the client for one."""
    ssl_keyfile: AbsolutePath | None = None
    """The certificate's private key, if it is in a file of its own."""
    ssl_password: SecretStr | None = None
    """The password of that key, if it is encrypted."""

    @property
    def topics(self) -> list[str]:
        return [self.topic, self.otlp_topic] if self.otlp_topic else [self.topic]

    @field_validator("bootstrap_servers", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        if isinstance(value, str) and _JSON_LIST.match(value):
            value = json.loads(value)
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        servers = [server.strip() for server in text.split(",") if server.strip()]
        if not all(map(_is_server, servers)):
            raise ValueError("write each broker as host:port, with commas between them")
        return servers

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        protocol = self.security_protocol
        if "SASL" in protocol and not (self.sasl_username and self.sasl_password):
            raise ValueError(f"{protocol} needs sasl_username and sasl_password")
        if "SASL" not in protocol and (self.sasl_username or self.sasl_password):
            raise ValueError("a SASL login needs security_protocol SASL_SSL or SASL_PLAINTEXT")
        if "SSL" not in protocol and (self.ssl_cafile or self.ssl_certfile):
            raise ValueError("TLS files need security_protocol SSL or SASL_SSL")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("ssl_keyfile needs ssl_certfile")
        if self.otlp_topic == self.topic:
            raise ValueError("topic and otlp_topic must be different topics")
        return self
