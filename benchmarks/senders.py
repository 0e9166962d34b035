"""HTTP senders for a daemon on loopback. Bare sockets leave the cores to the daemon."""

import asyncio
import itertools
import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import uvloop


def post_all(port: int, bodies: Iterable[bytes], clients: int) -> float:
    """Each client waits for its reply before it sends again. Returns the seconds taken."""
    waiting = iter(bodies)

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in waiting:
            while not await _post(reader, writer, body):
                await asyncio.sleep(1)
        writer.close()

    async def all_clients() -> None:
        await asyncio.wait_for(asyncio.gather(*(client() for _ in range(clients))), 3600)

    started = time.perf_counter()
    uvloop.run(all_clients())
    return time.perf_counter() - started


async def _post(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, body: bytes) -> bool:
    """False where the daemon asks for a retry."""
    head = b"POST /v1/logs HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n" % len(body)
    writer.write(head + body)
    headers = (await reader.readuntil(b"\r\n\r\n")).lower()
    reply = await reader.readexactly(int(headers.split(b"content-length: ")[1].split()[0]))
    status = headers.split()[1]
    if status not in (b"200", b"503"):
        raise RuntimeError(f"The daemon answered {status}: {reply}")
    return status == b"200"


def batches(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as lines:
        while body := b"".join(itertools.islice(lines, size)):
            yield body


@contextmanager
def live_traffic(
    port: int,
    examples: Path,
    per_second: int,
    most_seconds: int,
    clock: Callable[[], datetime] = lambda: datetime.now(UTC),
) -> Iterator[None]:
    """Sends the file's requests again and again with new ids and times, ten posts a second."""
    with examples.open("rb") as lines:
        records = [json.loads(line) for line in itertools.islice(lines, 50_000)]
    rests = itertools.cycle(
        json.dumps({k: v for k, v in r.items() if k not in ("request_id", "timestamp")})[1:]
        for r in records
    )
    done = threading.Event()

    def paced() -> Iterator[bytes]:
        started = time.monotonic()
        for tick in range(most_seconds * 10):
            if done.wait(max(started + tick / 10 - time.monotonic(), 0)):
                return
            now = clock().isoformat()
            yield "\n".join(
                f'{{"request_id": "{uuid4()}", "timestamp": "{now}", {rest}'
                for rest in itertools.islice(rests, per_second // 10)
            ).encode()

    sender = threading.Thread(target=post_all, args=(port, paced(), 1))
    sender.start()
    try:
        yield
    finally:
        done.set()
        sender.join()
