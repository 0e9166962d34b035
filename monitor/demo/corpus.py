"""The help centre of a made-up product, with the questions that its articles answer."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from monitor.passages.passage import Passage


@dataclass(frozen=True)
class Corpus:
    articles: list[Passage]
    answers: dict[str, list[str]]
    """The ids of the articles that answer each question. None do for some."""
    uncovered: dict[str, list[str]]
    """The questions that no article answers, by subject."""


def load_corpus() -> Corpus:
    written = tomllib.loads(Path(__file__).with_name("help_centre.toml").read_text("utf-8"))
    uncovered: dict[str, list[str]] = written["unanswerable"]
    answers: dict[str, list[str]] = {question: [] for own in uncovered.values() for question in own}
    articles = []
    for doc_id, article in written["articles"].items():
        articles.append(Passage(doc_id, text=article["text"], title=article["title"]))
        for question in article["questions"]:
            answers.setdefault(question, []).append(doc_id)
    by_id = {article.id: article for article in articles}
    for copy, original in written["copies"].items():
        articles.append(Passage(copy, text=by_id[original].text, title=by_id[original].title))
    return Corpus(articles, answers, uncovered)
