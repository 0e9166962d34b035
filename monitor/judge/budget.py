"""What the judge has cost, and the cap on it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from monitor.config.judge import JudgeSettings
from monitor.errors import RagmonError


class BudgetSpent(RagmonError):
    pass


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    cached: int = 0
    """Calls that the cache saved."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """None where no prices are set."""
    estimated: bool = False
    """Whether some calls were not counted by the endpoint, and so are counted by their length."""

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.calls + other.calls,
            self.cached + other.cached,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            sum(costs) if costs else None,
            self.estimated or other.estimated,
        )

    @property
    def sentence(self) -> str:
        cost = "not known (no prices are set)" if self.cost is None else f"{self.cost:,.4f}"
        return (
            f"Judge calls: {self.calls:,}, and {self.cached:,} from the cache. "
            f"Tokens: {'about ' if self.estimated else ''}{self.input_tokens:,} in and "
            f"{self.output_tokens:,} out. Cost: {cost}."
        )


class Budget:
    """Sets aside the most that a call can cost before it is made, so that calls made at once
    cannot pass the cap together."""

    def __init__(self, settings: JudgeSettings, spent_before: Usage) -> None:
        self._settings = settings
        self._before = spent_before
        self._held: list[Usage] = []
        self._changed = threading.Condition()
        self.usage = Usage(cost=None if settings.input_price is None else 0)

    def call(self, input_tokens: int, output_tokens: int, *, estimated: bool = False) -> Usage:
        input_price, output_price = self._settings.input_price, self._settings.output_price
        cost = None
        if input_price is not None and output_price is not None:
            cost = (input_tokens * input_price + output_tokens * output_price) / 1e6
        return Usage(1, 0, input_tokens, output_tokens, cost, estimated)

    def record(self, usage: Usage) -> None:
        with self._changed:
            self.usage += usage

    @contextmanager
    def holding(self, most: Usage) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not (self._held and self._limit_passed_by(most)))
            if limit := self._limit_passed_by(most):
                raise BudgetSpent(f"The budget is spent. Raise judge.{limit} to grade more.")
            self._held.append(most)
        try:
            yield
        finally:
            with self._changed:
                self._held.remove(most)
                self._changed.notify_all()

    def _limit_passed_by(self, call: Usage) -> str | None:
        total = sum(self._held, self._before + self.usage + call)
        if total.input_tokens + total.output_tokens > self._settings.budget_tokens:
            return "budget_tokens"
        cap = self._settings.budget_cost
        return "budget_cost" if cap is not None and (total.cost or 0) > cap else None
