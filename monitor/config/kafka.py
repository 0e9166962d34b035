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

from monitor.config.alerts import SecretUrl
from monitor.config.section import AbsolutePath, SettingsTable

_ANY_CASE = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
_SERVER = re.compile(r"(\w+://)?([\w.-]+|\[[0-9a-fA-F:.]+\])(:(?P<port>\d{1,5}))?")
# A list in an environment variable. An IPv6 address starts with a bracket too.
_JSON_LIST = re.compile(r'\s*\[\s*["\]]')


def _is_server(text: str) -> bool:
    found = _SERVER.fullmatch(text)
    return found is not None and int(found["port"] or 0) < 2**16


def _topic_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{0,249}", name):
        raise ValueError("name one topic, in letters, digits, dots, hyphens and underscores")
    return name


Topic = Annotated[str, AfterValidator(_topic_name)]


_Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
_Extensions = dict[
    Annotated[str, Field(pattern=r"^[A-Za-z]+$")], Annotated[str, Field(pattern=r"^[ -~]+$")]
]


class TlsSettings(SettingsTable):
    ssl_cafile: AbsolutePath | None = None
    """A PEM file of the authorities that vouch for the server. Unset, the system's are used."""
    ssl_certfile: AbsolutePath | None = None
    """A PEM certificate, for a server that asks the client for one."""
    ssl_keyfile: AbsolutePath | None = None
    """The certificate's private key, if it is in a file of its own."""
    ssl_password: SecretStr | None = None
    """The password of that key, if it is encrypted."""

    @model_validator(mode="after")
    def _key_has_a_certificate(self) -> Self:
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("ssl_keyfile needs ssl_certfile")
        return self


class _Cluster(SettingsTable):
    bootstrap_servers: Annotated[list[str], NoDecode] = Field(default=[])
    """Brokers as `host:port`, in a list or separated by commas. Unset, Kafka is not used."""
    topic: Topic = "rag-logs"
    """The topic of log records. Unset beside `otlp_topic`, it need not exist; `""` means none."""
    otlp_topic: Topic | None = None
    """A topic of OTLP traces, such as the OpenTelemetry Collector's `otlp_spans`."""
    group_id: str = "ragmon"
    """The consumer group. It is told the stored offsets, and shares partitions among replicas."""
    session_timeout_seconds: int = Field(default=6, ge=1, le=1800)
    """How long a replica can be silent before its partitions pass to the others."""
    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], _ANY_CASE
    ] = "PLAINTEXT"
    """`PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`."""
    sasl_mechanism: Annotated[_Mechanism, _ANY_CASE] = "PLAIN"
    """`PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER` or `AWS_MSK_IAM`."""
    sasl_username: str | None = None
    """The SASL user, or the client id for `OAUTHBEARER`."""
    sasl_password: SecretStr | None = None
    """The SASL user's password, or the client secret for `OAUTHBEARER`."""
    oauth_token_url: SecretUrl = None
    """For `OAUTHBEARER`, the identity provider's token endpoint."""
    oauth_scope: str | None = None
    """The scope to ask it for."""
    oauth_audience: str | None = None
    """The audience to ask it for."""
    oauth_extensions: _Extensions = Field(default={})
    """Sent to the broker with the token, such as `{ logicalCluster = "lkc-1" }`."""


# In this order, the TLS keys are listed last.
class KafkaSettings(TlsSettings, _Cluster):
    @property
    def topics(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.topic, self.otlp_topic])))

    @property
    def optional_topic(self) -> str | None:
        """The topic of logs, where only that of traces was asked for."""
        named = "topic" in self.model_fields_set or self.topic == self.otlp_topic
        return self.topic if self.otlp_topic and not named else None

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
        if "SSL" not in self.security_protocol and (self.ssl_cafile or self.ssl_certfile):
            raise ValueError("TLS files need security_protocol SSL or SASL_SSL")
        if not self.topics:
            raise ValueError("name a topic, or an otlp_topic")
        if self.otlp_topic == self.topic and "topic" in self.model_fields_set:
            raise ValueError("topic and otlp_topic must be different topics")
        return self

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        protocol, mechanism = self.security_protocol, self.sasl_mechanism
        login = (self.sasl_username, self.sasl_password)
        if (mechanism == "OAUTHBEARER") != bool(self.oauth_token_url):
            raise ValueError("sasl_mechanism OAUTHBEARER and oauth_token_url need each other")
        if mechanism == "AWS_MSK_IAM":
            if protocol != "SASL_SSL" or any(login):
                raise ValueError("AWS_MSK_IAM needs security_protocol SASL_SSL, and no SASL user")
        elif "SASL" in protocol and not all(login):
            raise ValueError(f"{protocol} needs sasl_username and sasl_password")
        elif "SASL" not in protocol and (any(login) or self.oauth_token_url):
            raise ValueError("a SASL login needs security_protocol SASL_SSL or SASL_PLAINTEXT")
        return self


class _Registry(SettingsTable):
    url: SecretUrl = None
    """The Schema Registry for Kafka records in Avro or Protobuf."""
    username: str | None = None
    """The user or API key, for basic authentication."""
    password: SecretStr | None = None
    """Its password or secret."""
    oauth: bool = False
    """Sign in with the token that `kafka.oauth_token_url` gives."""


class SchemaRegistrySettings(TlsSettings, _Registry):
    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.username) != bool(self.password):
            raise ValueError("username and password need each other")
        is_tls = self.url and self.url.get_secret_value().startswith("https:")
        if (self.ssl_cafile or self.ssl_certfile) and not is_tls:
            raise ValueError("TLS files need a url that starts with https://")
        return self
