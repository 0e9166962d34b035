"""Grades answers by asking a language model at an endpoint."""

from collections.abc import Iterator, Sequence
from multiprocessing.pool import ThreadPool

from monitor.judge.budget import Usage
from monitor.judge.client import Client
from monitor.judge.endpoint import NoVerdict
from monitor.judge.prompts import claims_prompt, response_prompt
from monitor.quality.grades import Answer, Claim, Grade


class HostedJudge(Client):
    @property
    def usage(self) -> Usage:
        return self.budget.usage

    def grade_each(self, answers: Sequence[Answer]) -> Iterator[Grade | NoVerdict]:
        # Unlike an executor's, this pool's threads do not hold up Ctrl-C or a shutdown.
        with ThreadPool(self.settings.concurrency) as pool:
            yield from pool.imap(self._grade_or_reason, answers)

    def grade(self, answer: Answer) -> Grade:
        """Raises NoVerdict."""
        if answer.text is None:
            raise NoVerdict("There was no answer to grade.")
        if not answer.text.strip():
            return Grade("refused")
        response, model = self.ask(response_prompt(answer))
        if response.outcome == "refused":
            return Grade("refused", judged_by=model)
        claims = None
        if answer.passages is not None:
            checked, model = self.ask(claims_prompt(answer))
            claims = tuple(Claim(each.claim, each.support) for each in checked.claims)
        agreement = None if response.agreement == "no_reference" else response.agreement
        return Grade("answered", claims, response.relevance, agreement, judged_by=model)

    def _grade_or_reason(self, answer: Answer) -> Grade | NoVerdict:
        try:
            return self.grade(answer)
        except NoVerdict as reason:
            return reason
