"""Every outgoing HTTP call: each has a total deadline and a bounded reply, and ends at shutdown.

httpx's own timeouts are for each read, so a reply that drips a byte at a time never meets them.
"""

import socket
import ssl
import threading
import zlib
from contextlib import suppress
from functools import cache, partial
from typing import Any

import httpx

from monitor.shutdown import unless_stopping
from monitor.text import readable_size


class ReplyTooLarge(httpx.TransportError):
    pass


def client(
    seconds: float, most_bytes: int, tls: ssl.SSLContext | None = None, **options: Any
) -> httpx.Client:
    """Raises httpx's errors, and StoreUnavailable once the daemon is stopping.

    With `most_bytes` 0, the reply's body is not waited for.
    """
    transport = _BoundedTransport(seconds, most_bytes, tls)
    return httpx.Client(transport=transport, trust_env=False, **options)


class _BoundedTransport(httpx.BaseTransport):
    def __init__(self, seconds: float, most_bytes: int, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._seconds = seconds
        self._most_bytes = most_bytes

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        connection = _Connection()
        request.headers["Accept-Encoding"] = "gzip"
        request.extensions["timeout"] = httpx.Timeout(self._seconds).as_dict()
        request.extensions["trace"] = connection.watch
        try:
            return unless_stopping(partial(self._exchange, request), self._seconds)
        except (TimeoutError, httpx.TimeoutException):
            raise httpx.TimeoutException(f"no whole reply within {self._seconds:g} s") from None
        finally:
            connection.cut()

    def _exchange(self, request: httpx.Request) -> httpx.Response:
        # A client rather than a transport, since only a client follows the proxy variables.
        with httpx.Client(verify=self._tls or _certificates()) as direct:
            reply = direct.send(request, stream=True)
            body = bytearray()
            for piece in reply.iter_raw() if self._most_bytes else ():
                body += piece
                self._require_within_limit(body)
        headers = reply.headers.copy()
        if headers.pop("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate") and body:
            body = bytearray(_inflate(body, self._most_bytes + 1))
            self._require_within_limit(body)
        return httpx.Response(reply.status_code, headers=headers, content=bytes(body))

    def _require_within_limit(self, body: bytearray) -> None:
        if len(body) > self._most_bytes:
            raise ReplyTooLarge(f"the reply is over {readable_size(self._most_bytes)}")


class _Connection:
    """Lets the caller hang up on a call that another thread is making."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sockets: list[socket.socket] = []
        self._is_cut = False

    def watch(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(".connect_tcp.complete"):
            with self._lock:
                # A duplicate, since TLS takes the original's descriptor away.
                self._sockets.append(details["return_value"].get_extra_info("socket").dup())
            if self._is_cut:
                self.cut()

    def cut(self) -> None:
        with self._lock:
            self._is_cut = True
            while self._sockets:
                with self._sockets.pop() as connected, suppress(OSError):
                    connected.shutdown(socket.SHUT_RDWR)


def _inflate(body: bytearray, most_bytes: int) -> bytes:
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, most_bytes)
    except zlib.error:
        raise httpx.DecodingError("the reply is damaged gzip") from None


@cache
def _certificates() -> ssl.SSLContext:
    """httpx's authorities and the system's, which is where a company puts its own."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    return accepting_private_authorities(context)


def accepting_private_authorities(context: ssl.SSLContext) -> ssl.SSLContext:
    """The same rules on every Python.

    3.13 refuses an authority without `keyUsage`, as a plain `openssl req -x509` makes it, and
    only from 3.13 on may an intermediate one be trusted. The chain and the name are still checked.
    """
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
