"""A chat completion, in the shapes that providers give it."""

import re
from typing import Annotated

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, NonNegativeInt

# Tokenisers split text at least this finely before they look its pieces up.
_LETTER = r"A-Za-z\x80-\u4dff\ua000-\U0010ffff"
_PIECE = re.compile(
    rf"[\u4e00-\u9fff]{{1,2}}|[!-/:-@\[-`{{-~]?[{_LETTER}]{{1,16}}|\d{{1,3}}|[!-/:-@\[-`{{-~]+"
)
# A few have tokens of several words.
_FEWEST_TOKENS_A_PIECE = 0.7
_SMALLEST_CONTEXT = 512

_Count = Annotated[NonNegativeInt, BeforeValidator(lambda count: count or 0)]


class _Part(BaseModel):
    type: str = "text"
    text: str | None = None


class _Message(BaseModel):
    content: str | list[_Part | str] | None = None
    refusal: str | None = None

    def parts(self) -> list[_Part]:
        given = self.content if isinstance(self.content, list) else [self.content or ""]
        return [_Part(text=part) if isinstance(part, str) else part for part in given]


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class Tokens(BaseModel):
    prompt_tokens: _Count = 0
    completion_tokens: _Count = 0
    total_tokens: _Count = 0
    reasoning_tokens: _Count = Field(
        default=0,
        validation_alias=AliasChoices(
            AliasPath("completion_tokens_details", "reasoning_tokens"), "reasoning_tokens"
        ),
    )
    cached_tokens: _Count = Field(
        default=0,
        validation_alias=AliasChoices(
            AliasPath("prompt_tokens_details", "cached_tokens"),
            "prompt_cache_hit_tokens",
            "cached_tokens",
        ),
    )
    cache_read_input_tokens: _Count = 0
    cache_creation_input_tokens: _Count = 0

    @property
    def cached(self) -> int:
        """Most providers count these in `prompt_tokens`, and some beside it."""
        read = max(self.cached_tokens, self.cache_read_input_tokens)
        return read + self.cache_creation_input_tokens

    @property
    def read(self) -> int:
        apart = self.prompt_tokens + self.cached
        is_apart = self.cached > self.prompt_tokens
        is_apart |= self.total_tokens == apart + self.completion_tokens
        return apart if is_apart else self.prompt_tokens

    def written(self, read: int) -> int:
        """With the thinking, which Gemini and xAI leave out of `completion_tokens`."""
        thought = self.reasoning_tokens if self.reasoning_tokens > self.completion_tokens else 0
        return max(self.completion_tokens + thought, self.total_tokens - read)


class Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    usage: Annotated[Tokens, BeforeValidator(lambda usage: usage or {})] = Tokens()

    @property
    def content(self) -> str:
        """Without the parts that hold thinking."""
        parts = self.choices[0].message.parts()
        return "".join(part.text or "" for part in parts if part.type in ("text", "output_text"))

    @property
    def cut_off(self) -> bool:
        return self.choices[0].finish_reason == "length"

    @property
    def declined(self) -> bool:
        choice = self.choices[0]
        return (
            bool(choice.message.refusal)
            or choice.finish_reason in ("content_filter", "refusal")
            or any(part.type == "refusal" for part in choice.message.parts())
        )

    def read_only_part_of(self, prompt: str) -> bool:
        """Whether the server counted fewer tokens than any tokeniser could make of the prompt."""
        pieces, counted = len(_PIECE.findall(prompt)), self.usage.prompt_tokens
        if not counted or pieces <= _SMALLEST_CONTEXT:
            return False
        # Ollama keeps exactly a context's worth, or half of one and a few tokens.
        if counted >= _SMALLEST_CONTEXT and counted % _SMALLEST_CONTEXT <= 3:
            return self.usage.read < pieces
        return counted + self.usage.cached < pieces * _FEWEST_TOKENS_A_PIECE
