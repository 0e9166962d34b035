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


def load_corpus() -> Corpus:
    written = tomllib.loads(Path(__file__).with_name("help_centre.toml").read_text("utf-8"))
    answers: dict[str, list[str]] = {question: [] for question in written["unanswerable"]}
    articles = []
    for doc_id, article in written["articles"].items():
        articles.append(Passage(doc_id, text=article["text"], title=article["title"]))
        for question in article["questions"]:
            answers.setdefault(question, []).append(doc_id)
    return Corpus(articles, answers)
