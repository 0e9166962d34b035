"""A retriever behind HTTP."""

import json
from collections.abc import Mapping
from functools import partial
from string import Template
from urllib.parse import quote

from monitor.errors import InputError, RagmonError
from monitor.evaluate.runs.live import LONGEST_TIMEOUT
from monitor.shutdown import unless_stopping

MAX_REPLY_BYTES = 32 * 2**20


class Endpoint:
    """POSTs {"query", "k"} and the case's tenant, if any, as JSON, and reads results from JSON.

    `body` replaces that object; in it, "$query", "$k" and "$tenant" stand for their values. A URL
    that holds $query is fetched with GET instead.
    """

    def __init__(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: Mapping[str, object] | None = None,
    ) -> None:
        import httpx

        # Messages leave out the URL and the headers, which may hold a key.
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError("The endpoint must be an http:// or https:// URL.")
        if not all(
            f"{n}{v}".isascii() and f"{n}{v}".isprintable() for n, v in (headers or {}).items()
        ):
            raise InputError("A header for the endpoint has a line break or is not ASCII.")
        self._url = Template(url)
        self._body = body
        self._headers = dict(headers or {})

    def __call__(self, question: str, k: int, tenant: str | None, timeout: float | None) -> object:
        values = {"query": question, "k": k, "tenant": tenant}
        given = {name: value for name, value in values.items() if value is not None}
        url = self._url.safe_substitute(
            {n: quote(str(v or ""), safe="") for n, v in values.items()}
        )
        method = "GET" if "query" in self._url.get_identifiers() else "POST"
        body = given if self._body is None else _filled(self._body, values)
        # The waits between tries must not hold up a shutdown either.
        reply = unless_stopping(partial(_fetch, method, url, body, self._headers, timeout))
        try:
            return json.loads(reply)
        except (ValueError, RecursionError):
            raise RagmonError("the endpoint's reply is not JSON") from None


def _fetch(
    method: str, url: str, body: object, headers: Mapping[str, str], timeout: float | None
) -> bytes:
    import httpx
    from httpx_retries import Retry

    from monitor import outgoing

    # A passing overload would otherwise count as a miss, and fail a gate.
    retry = Retry(total=2, backoff_factor=0.4, backoff_jitter=0, max_backoff_wait=10)
    # A second more, so that it is the caller who counts the timeout.
    seconds = (timeout or LONGEST_TIMEOUT) + 1
    try:
        with outgoing.client(seconds, MAX_REPLY_BYTES, headers=headers) as client:
            while True:
                reply = client.request(method, url, json=body if method == "POST" else None)
                if reply.is_success:
                    return reply.content
                if retry.is_exhausted() or not retry.is_retryable_status_code(reply.status_code):
                    raise RagmonError(f"the endpoint answered HTTP {reply.status_code}")
                retry = retry.increment()
                retry.sleep(reply)
    except outgoing.ReplyTooLarge:
        raise RagmonError(f"the endpoint's reply is over {MAX_REPLY_BYTES >> 20} MiB") from None
    except httpx.HTTPError as error:
        raise RagmonError(f"the endpoint cannot be reached ({type(error).__name__})") from None


def _filled(template: object, values: Mapping[str, object]) -> object:
    if isinstance(template, Mapping):
        return {key: _filled(value, values) for key, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, values) for value in template]
    if isinstance(template, str) and template.startswith("$"):
        return values.get(template[1:], template)
    return template
