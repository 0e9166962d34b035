"""One call to an OpenAI-compatible endpoint."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from monitor.config.judge import JudgeSettings
from monitor.errors import InputError, RagmonError
from monitor.judge.completion import Completion
from monitor.judge.prompts import Prompt
from monitor.limits import MIB
from monitor.shutdown import unless_stopping

NO_JUDGE = "No judge is configured. Set judge.local_model, or judge.base_url and judge.model."
_MOST_REPLY_BYTES = 8 * MIB
# The client adds keys, ids and headers from OPENAI_* variables that are meant for someone else.
_HEADERS_SENT = {
    *("accept", "accept-encoding", "content-length", "content-type", "host"),
    "x-stainless-raw-response",
}
_WRONG_SETTING = {
    401: "Check judge.api_key.",
    402: "Check the account's credit.",
    403: "Check that judge.api_key may use judge.model.",
    404: "Check judge.model, and that judge.base_url is whole: most end in /v1.",
    405: "Check that judge.base_url is whole: most end in /v1.",
}
# What Gemini, xAI, Anthropic, DashScope, Mistral and LiteLLM say with a 400 in place of these.
_SAID_FOR_STATUS = {
    401: r"(valid|incorrect|missing)[ _](x-)?api[ _-]?key|authentication_error"
    r"|api[ _]key[ _](is )?(not valid|invalid|expired|not found)",
    402: r"credit balance|insufficient[ _](quota|credit|balance|funds)|api usage limits|arrearage"
    r"|budget[ _](has been )?exceeded|billing[ _](hard[ _]limit|not[ _]active|error)",
    403: r"location is not supported|organization has been (disabled|restricted)",
    404: r"invalid[ _]model|not a valid model|model[ _]not[ _](found|exist)|unknown[ _]model",
}


class NoVerdict(RagmonError):
    """This answer got no verdict. The message never quotes the endpoint, which may echo secrets."""


class Unavailable(NoVerdict):
    """The endpoint failed in a way that has nothing to do with the answer."""


class TimedOut(Unavailable):
    pass


class Misconfigured(Unavailable):
    """No other call would work either."""


@dataclass
class _Dialect:
    """Endpoints differ in the options that they take, and say so only by refusing one."""

    length_option: str = "max_tokens"
    takes_temperature: bool = True
    takes_schema: bool = True

    def options(self, prompt: Prompt[BaseModel], max_tokens: int) -> dict[str, Any]:
        options: dict[str, Any] = {self.length_option: max_tokens}
        if self.takes_temperature:
            options["temperature"] = 0
        if self.takes_schema:
            schema = {"name": "verdict", "strict": True, "schema": prompt.schema}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        return options

    def learn(self, complaint: str) -> None:
        if "max_completion_tokens" in complaint and "unsupported" in complaint:
            self.length_option = "max_completion_tokens"
        elif "temperature" in complaint:
            self.takes_temperature = False
        elif "response_format" in complaint or "json_schema" in complaint:
            self.takes_schema = False


class ChatApi:
    """Safe to share between threads. The client retries, and waits as long as a 429 asks."""

    def __init__(self, settings: JudgeSettings) -> None:
        base_url = urlsplit(configured_url(settings))
        try:
            import openai
        except ImportError:
            raise InputError(
                "Grading needs the judge extra. In ragmon's checkout: pip install '.[judge]'"
            ) from None
        from monitor import outgoing

        self._settings = settings
        self._dialect = _Dialect()
        self._query = base_url.query
        self._client = openai.OpenAI(
            # The client would put the path after the query.
            base_url=base_url._replace(query="", fragment="").geturl(),
            api_key="set-with-the-headers",
            timeout=settings.timeout_seconds,
            max_retries=settings.retries,
            # Its type names only httpx2, but it takes either.
            http_client=outgoing.client(  # type: ignore[arg-type]
                settings.timeout_seconds,
                _MOST_REPLY_BYTES,
                event_hooks={"request": [self._set_headers, self._set_query]},
            ),
        )

    def close(self) -> None:
        self._client.close()

    def complete(self, prompt: Prompt[BaseModel]) -> Completion:
        # The client's waits between tries must not hold up a shutdown either.
        return unless_stopping(partial(self._complete, prompt))

    def _complete(self, prompt: Prompt[BaseModel]) -> Completion:
        import openai

        from monitor.outgoing import ReplyTooLarge

        options = self._dialect.options(prompt, self._settings.max_output_tokens)
        try:
            reply = self._client.chat.completions.with_raw_response.create(
                model=self._settings.model,
                messages=[
                    {"role": "system", "content": prompt.instructions},
                    {"role": "user", "content": prompt.data},
                ],
                **options,
            )
            return Completion.model_validate_json(reply.content)
        except ValidationError:
            raise Unavailable(
                "The judge's endpoint did not reply with a chat completion."
            ) from None
        except openai.APITimeoutError:
            raise TimedOut("The judge did not reply within judge.timeout_seconds.") from None
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, ReplyTooLarge):
                raise Unavailable(f"The judge failed: {error.__cause__}.") from None
            raise Unavailable("The judge cannot be reached. Check judge.base_url.") from None
        except openai.APIStatusError as error:
            if error.status_code in (400, 422):
                complaint = error.response.text.lower()
                if advice := _wrong_setting(complaint, prompt):
                    said = f"The judge replied with HTTP {error.status_code}."
                    raise Misconfigured(f"{said} {advice}") from None
                self._dialect.learn(complaint)
                if options != self._dialect.options(prompt, self._settings.max_output_tokens):
                    return self._complete(prompt)
            raise _refusal(error.status_code) from None

    def _set_headers(self, request: Any) -> None:
        for name in set(request.headers) - _HEADERS_SENT:
            del request.headers[name]
        request.headers["User-Agent"] = "ragmon"
        if key := self._settings.api_key:
            request.headers["Authorization"] = f"Bearer {key.get_secret_value()}"

    def _set_query(self, request: Any) -> None:
        if self._query:
            request.url = request.url.join(f"?{self._query}")


def require_judge(settings: JudgeSettings) -> None:
    if not settings.enabled:
        raise InputError(NO_JUDGE)


def configured_url(settings: JudgeSettings) -> str:
    if settings.base_url is None:
        raise InputError(NO_JUDGE)
    return settings.base_url.get_secret_value()


def _wrong_setting(complaint: str, prompt: Prompt[BaseModel]) -> str | None:
    # A complaint may quote the prompt, and a help centre's passages speak of keys and credit too.
    sent = prompt.data.lower()
    for status, pattern in _SAID_FOR_STATUS.items():
        if any(found[0] not in sent for found in re.finditer(pattern, complaint)):
            return _WRONG_SETTING[status]
    return None


def _refusal(status: int) -> NoVerdict:
    said = f"The judge replied with HTTP {status}."
    if status < 400:
        return Misconfigured(f"{said} Redirects are not followed: check judge.base_url.")
    if status in _WRONG_SETTING:
        return Misconfigured(f"{said} {_WRONG_SETTING[status]}")
    if status == 429:
        return Unavailable(f"{said} Lower judge.concurrency, or check the account's quota.")
    if status >= 500:
        return Unavailable(f"{said} Look at its log.")
    return NoVerdict(
        f"{said} Check judge.model, and that its context has room for judge.passages "
        "and judge.max_output_tokens."
    )
