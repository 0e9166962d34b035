"""Asks the judge: from the cache if it can, within the budget, and not when it is plainly down."""

import threading
from contextlib import suppress

from pydantic import BaseModel

from monitor.config.judge import JudgeSettings
from monitor.judge.budget import Budget, BudgetSpent, Usage
from monitor.judge.cache import Cache, content_key
from monitor.judge.completion import Completion
from monitor.judge.endpoint import (
    ChatApi,
    Misconfigured,
    NoVerdict,
    TimedOut,
    Unavailable,
    configured_url,
)
from monitor.judge.prompts import Prompt, Reply

MAX_PROMPT_CHARACTERS = 400_000
TRIES_FOR_A_READABLE_REPLY = 2
OUTAGES_IN_A_ROW = 5
# English has about four bytes to a token. Other scripts and code have fewer.
_FEWEST_BYTES_A_TOKEN = 2


class NotAsked(NoVerdict):
    """The judge is down or the budget is spent, so the same answer may well be graded later."""


class Client:
    """For one run. Safe to share between threads."""

    def __init__(self, settings: JudgeSettings, cache: Cache | None, spent_before: Usage) -> None:
        self.settings = settings
        self.budget = Budget(settings, spent_before)
        self.stopped: str | None = None
        """Why no more calls are made. The cache still answers."""
        self._endpoint = ChatApi(settings)
        self._cache = cache
        self._outages = 0
        # Some providers do not hold thinking to the limit.
        self._longest_reply = settings.max_output_tokens
        self._locks: dict[str, threading.Lock] = {}

    def close(self) -> None:
        self._endpoint.close()

    def ask(self, prompt: Prompt[Reply]) -> tuple[Reply, str | None]:
        """The reply and the model that gave it. Raises NoVerdict."""
        if len(prompt.data) > MAX_PROMPT_CHARACTERS:
            raise NoVerdict(
                f"The answer and its passages are over {MAX_PROMPT_CHARACTERS:,} characters. "
                "Lower judge.passages."
            )
        url = configured_url(self.settings)
        key = content_key(url, self.settings.model, prompt.instructions, prompt.data)
        # Of two equal prompts under way at once, the second waits for the first's verdict.
        with self._locks.setdefault(key, threading.Lock()):
            if self._cache and (kept := self._cache.get(key)):
                with suppress(ValueError, NoVerdict):
                    completion = Completion.model_validate_json(kept)
                    reply = _reply_in(completion, prompt)
                    self.budget.record(Usage(cached=1))
                    return reply, completion.model
            reply, completion = self._readable_reply(prompt)
            if self._cache:
                self._cache.put(key, completion.model_dump_json().encode())
            return reply, completion.model

    def _readable_reply(self, prompt: Prompt[Reply]) -> tuple[Reply, Completion]:
        for _ in range(TRIES_FOR_A_READABLE_REPLY):
            completion = self._call(prompt)
            with suppress(ValueError):
                return _reply_in(completion, prompt), completion
        raise NoVerdict("The judge's reply was not a verdict in the form asked for.")

    def _call(self, prompt: Prompt[BaseModel]) -> Completion:
        length = _tokens_in(prompt.instructions + prompt.data)
        try:
            with self.budget.holding(self.budget.call(length, self._longest_reply)):
                if self.stopped:
                    raise NotAsked(self.stopped)
                return self._paid_call(prompt, length)
        except (BudgetSpent, Misconfigured) as error:
            self.stopped = self.stopped or str(error)
            raise NotAsked(self.stopped) from None
        except Unavailable as error:
            self._outages += 1
            if self._outages >= OUTAGES_IN_A_ROW:
                self.stopped = self.stopped or str(error)
            raise

    def _paid_call(self, prompt: Prompt[BaseModel], length: int) -> Completion:
        try:
            completion = self._endpoint.complete(prompt)
        except TimedOut:
            # The endpoint may have done the work, and may charge for it.
            self.budget.record(self.budget.call(length, 0, estimated=True))
            raise
        self._outages = 0
        used = completion.usage
        read = used.read or min(length, used.total_tokens or length)
        counted = used.read or used.total_tokens
        written = used.written(read) if counted else _tokens_in(completion.content)
        self._longest_reply = max(self._longest_reply, written)
        self.budget.record(self.budget.call(read, written, estimated=not used.read))
        return completion


def _reply_in(completion: Completion, prompt: Prompt[Reply]) -> Reply:
    """Raises ValueError where asking again may help, and NoVerdict where it will not."""
    if completion.read_only_part_of(f"{prompt.instructions} {prompt.data}"):
        raise NoVerdict(
            "The judge's server cut the prompt short. Give it a longer context "
            "(OLLAMA_CONTEXT_LENGTH in Ollama), or lower judge.passages."
        )
    if completion.declined:
        raise NoVerdict("The judge refused to grade this answer.")
    if completion.cut_off:
        raise NoVerdict("The judge's reply was cut off. Raise judge.max_output_tokens.")
    return prompt.parse(completion.content)


def _tokens_in(text: str) -> int:
    return len(text.encode()) // _FEWEST_BYTES_A_TOKEN
