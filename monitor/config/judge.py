"""The model that grades answers."""

from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from monitor.config.alerts import SecretUrl, Token
from monitor.config.section import AbsolutePath, SettingsTable

USUAL_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def _name_or_folder(name: str | None) -> str | None:
    """A folder must mean the same to the daemon, whose working folder may differ."""
    name = (name or "").strip()
    is_folder = name.startswith(("/", ".", "~")) or Path(name, "config.json").is_file()
    return str(Path(name).expanduser().absolute()) if name and is_folder else name or None


ModelName = Annotated[str | None, AfterValidator(_name_or_folder)]


class JudgeSettings(SettingsTable):
    """Answer grading, by a local model or an endpoint. It is off until one of them is set."""

    local_model: ModelName = None
    """An entailment model, as a model hub's name or a folder, such as
    `cross-encoder/nli-deberta-v3-xsmall`. Turns grading on, with no text leaving the machine."""
    relevance_model: ModelName = None
    """A reranker that scores how well the passages match the question. It is
    `cross-encoder/ms-marco-MiniLM-L6-v2` where `local_model` is a hub's name.
    `off` turns it off."""
    local_per_day: int = Field(default=1000, ge=0, le=1_000_000)
    """About how many of each pipeline's requests a day the local models grade, drawn at random."""
    local_threads: int = Field(default=1, ge=1, le=64)
    """How many cores the local models may use."""
    local_multilingual: bool = False
    """Whether the local models read other languages than English. If not, those are not graded."""
    base_url: SecretUrl = None
    """An OpenAI-compatible endpoint, such as `http://127.0.0.1:11434/v1`. Turns grading on,
    and is sent questions, passages and answers."""
    model: str = ""
    """The model that judges, as the endpoint names it."""
    api_key: Token = None
    """Sent as a bearer token. `OPENAI_API_KEY` is never used."""
    passages: int = Field(default=10, ge=1, le=1000)
    """How many passages of the final list an answer is checked against. Set it to as many as
    your application puts in its prompt."""
    concurrency: int = Field(default=4, ge=1, le=256)
    """How many calls are under way at once."""
    timeout_seconds: float = Field(default=120, gt=0, le=3600)
    """How long to wait for the whole of each reply, which may be up to 8 MiB."""
    retries: int = Field(default=3, ge=0, le=10)
    """Further tries after a timeout, a 429 or a server error."""
    max_output_tokens: int = Field(default=4000, ge=16)
    """The longest reply. One that is cut off is a failed verdict."""
    budget_tokens: int = Field(default=2_000_000, ge=0)
    """The most tokens to spend: in each `eval` or `judge audit`, and in each calendar week on the
    weekly samples of all pipelines."""
    budget_cost: float | None = Field(default=None, ge=0)
    """The most money to spend, over the same periods. It needs the two prices."""
    input_price: float | None = Field(default=None, ge=0)
    """The price of a million input tokens, in any currency. Without prices, cost is not known."""
    output_price: float | None = Field(default=None, ge=0)
    """The price of a million output tokens."""
    cache_dir: AbsolutePath | None = None
    """Where `eval` and `judge audit` keep verdicts. By default, `~/.cache/ragmon/judge`."""
    min_scored: float = Field(default=0.9, gt=0, le=1)
    """The share of answers that need a verdict for a gate to pass or a week to count."""
    audit_share: float = Field(default=0.2, ge=0, le=1)
    """The share of sampled answers that the review page asks the reviewer to grade."""
    min_kappa: float = Field(default=0.4, gt=0, lt=1)
    """The agreement with reviewers, as Cohen's kappa, under which the judge is not trusted."""

    @property
    def enabled(self) -> bool:
        return bool(self.base_url or self.local_model)

    @property
    def reranker(self) -> str | None:
        if self.relevance_model:
            return None if self.relevance_model == "off" else self.relevance_model
        # Whoever names a folder may have no way to the hub.
        return USUAL_RERANKER if self.local_model and self.local_model[0] != "/" else None

    @property
    def grades_traffic(self) -> bool:
        return bool(self.local_per_day and (self.local_model or self.reranker))

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.base_url and self.local_model:
            raise ValueError("set local_model or base_url, not both")
        if self.base_url:
            url = urlsplit(self.base_url.get_secret_value())
            if not self.model.strip():
                raise ValueError("base_url needs a model")
            if url.username or url.password:
                raise ValueError("base_url cannot hold a password: use api_key")
            if url.path.rstrip("/").endswith("/chat/completions"):
                raise ValueError("base_url must end before /chat/completions")
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("set input_price and output_price together")
        if self.budget_cost is not None and self.input_price is None:
            raise ValueError("budget_cost needs input_price and output_price")
        return self
