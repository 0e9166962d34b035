"""Settings of the HTTP port."""

from ipaddress import ip_address
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from monitor.config.section import SettingsTable

STALL_SECONDS = 30


def is_loopback(host: str) -> bool:
    """No name is looked up, since whoever owns a name can point it at 127.0.0.1."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


class HttpSettings(SettingsTable):
    """The one port that serves ingest, metrics and the pages."""

    host: str = "127.0.0.1"
    """The address to listen on. On any but a loopback address, tokens are required."""
    port: int = Field(default=8741, ge=0, le=65535)
    """The port to listen on. 0 picks a free one."""
    public_url: str | None = Field(default=None, pattern=r"^https?://[^\s/?#@]+/?$")
    """Where people reach the pages, for links in alerts, such as `https://ragmon.example.com`."""
    require_tokens: bool | None = None
    """Left out, tokens are required unless both `host` and `public_url` are loopback. `false` is
    for a proxy on this machine that signs people in itself."""
    stall_seconds: float = Field(default=STALL_SECONDS, gt=0, le=3600)
    """How long a sender may take over its headers, and over each 16 KiB of a body."""

    @model_validator(mode="after")
    def _never_open_to_the_network(self) -> Self:
        if not self.tokens_required and not is_loopback(self.host):
            raise ValueError("require_tokens can be false only while host is a loopback address")
        return self

    @property
    def tokens_required(self) -> bool:
        if self.require_tokens is not None:
            return self.require_tokens
        return not (is_loopback(self.host) and is_loopback(urlsplit(self.base_url).hostname or ""))

    @property
    def base_url(self) -> str:
        if self.public_url:
            return self.public_url.rstrip("/")
        host = "localhost" if self.host in ("0.0.0.0", "::") else self.host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
