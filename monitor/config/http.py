"""Settings of the HTTP port."""

from pydantic import Field

from monitor.config.section import Section


class HttpSettings(Section):
    """The one port that serves ingest, metrics and the pages."""

    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(default=8741, ge=0, le=65535)
    """The port to listen on. 0 picks a free one."""
    public_url: str | None = Field(default=None, pattern=r"^https?://[^\s/]+/?$")
    """Where people reach the pages, for links in alerts, such as `https://ragmon.example.com`."""

    @property
    def base_url(self) -> str:
        if self.public_url:
            return self.public_url.rstrip("/")
        host = "localhost" if self.host in ("0.0.0.0", "::") else self.host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
