"""What depends on kafka-python's private members. Check it, and `unpacking`, on each upgrade."""

import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaConnectionError
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.net.selector import NetworkSelector
from kafka.protocol import parser

_READ_BYTES = 256 * 1024


class _Response(BytesIO):
    """Holds a response as it arrives. The library's own buffer copies each byte five times."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size

    def read(self, size: int | None = None, /) -> Any:
        is_a_large_rest = size is None and self._size > _READ_BYTES
        return memoryview(self.getvalue())[self.tell() :] if is_a_large_rest else super().read(size)


parser.KafkaBytes = _Response


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Built apart from a client, because one whose constructor fails never closes its own."""

    def __init__(self, **options: Any) -> None:
        selector = NetworkSelector(**options)
        super().__init__(selector, **options)
        self.network = KafkaNetClient(selector, self)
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


@dataclass
class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    current: Callable[[], str]
    sent_with_it: dict[str, str]

    def token(self) -> str:
        return self.current()

    def extensions(self) -> dict[str, str]:
        return self.sent_with_it


def seek(consumer: Any, partition: TopicPartition, offset: int, leader_epoch: int) -> None:
    """The public seek() takes no leader epoch, without which a truncated log goes unnoticed."""
    consumer._subscription.seek(partition, OffsetAndMetadata(offset, "", leader_epoch))


class Rebalances:
    """Does the group's part of a subscribed consumer's poll(), and fetches nothing.

    A poll() that times out forgets a join that ends before the next one, and joins again for ever.
    """

    def __init__(self, consumer: Any) -> None:
        self._coordinator = consumer._coordinator
        self._joining: Any = None

    @property
    def is_settled(self) -> bool:
        return self._joining is None and not self._coordinator.need_rejoin()

    def follow(self) -> bool:
        """Does not wait. Returns `is_settled`."""
        coordinator = self._coordinator
        if self._joining is None and coordinator.need_rejoin():
            coordinator.request_rejoin()
            self._joining = coordinator._manager.call_soon(coordinator.ensure_active_group_async)
        if self._joining is not None and self._joining.is_done:
            joined, self._joining = self._joining, None
            if joined.failed():
                raise joined.exception
        coordinator.poll_heartbeat()
        return self.is_settled

    def leave(self, seconds: float) -> None:
        # A join that is under way would try again, and the group would wait for it.
        self._coordinator.need_rejoin = lambda: False
        self._coordinator.close(timeout_ms=seconds * 1000)
