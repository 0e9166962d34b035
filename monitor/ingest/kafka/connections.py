"""kafka-python's connection manager, with the repairs that the source depends on."""

import socket
import ssl
from functools import partial
from typing import Any

from kafka.errors import KafkaConnectionError
from kafka.net.manager import KafkaConnectionManager

_READ_BYTES = 256 * 1024


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    def __init__(self, selector: Any, **options: Any) -> None:
        super().__init__(selector, **options)
        # The library does not pass this option on, and would recreate a deleted topic.
        self.cluster.config["allow_auto_create_topics"] = False
        self.failures: dict[object, BaseException] = {}

    def get_connection(self, node_id: object, *args: Any, **kwargs: Any) -> Any:
        """Gives up once every bootstrap server has failed, and keeps the reasons.

        The library would try until its deadline, and then report only a timeout.
        """
        servers = [broker.node_id for broker in self.cluster.bootstrap_brokers()]
        if node_id in servers and all(server in self.failures for server in servers):
            raise KafkaConnectionError
        connection = super().get_connection(node_id, *args, **kwargs)
        connection.init_future.add_errback(partial(self.failures.setdefault, node_id))
        return connection

    async def _build_transport(self, *args: Any, **kwargs: Any) -> Any:
        transport = await super()._build_transport(*args, **kwargs)
        transport._sock_recv = partial(_receive, transport._sock)
        return transport


def _receive(sock: socket.socket) -> tuple[bytes, Exception | None]:
    """All that has arrived, or why the connection is over.

    The library reads 4 KiB at a time, waiting for the interpreter lock after each. It also drops
    what came just before a close, which is where a broker says that the password is wrong.
    """
    chunks = []
    try:
        while chunk := sock.recv(_READ_BYTES):
            chunks.append(chunk)
        reason: object = "the broker closed the connection"
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return b"".join(chunks), None
    except OSError as error:
        reason = error
    return (b"".join(chunks), None) if chunks else (b"", KafkaConnectionError(reason))
