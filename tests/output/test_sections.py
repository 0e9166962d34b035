from monitor.quality.intervals import Estimate, in_words, interval, with_interval
from monitor.sections import Section, to_markdown, to_text

REPORT = [
    Section("Cases\x1b[2J", ["One [b]more[/b]."], ["Id", "Recall"], [["a|b", "0.5"]]),
    Section("Failed", ["recall fell"], passed=False),
]


def test_text_keeps_the_order_and_obeys_nothing_in_it():
    lines = [line.split() for line in to_text(REPORT).splitlines() if line and "─" not in line]
    assert lines == [
        ["Cases\ufffd[2J"],
        ["Id", "Recall"],
        ["a|b", "0.5"],
        ["One", "[b]more[/b]."],
        ["Failed"],
        ["recall", "fell"],
    ]


def test_markdown_starts_with_the_verdict():
    assert to_markdown(REPORT).startswith("### Failed\n\n- recall fell\n\n### Cases")


def test_an_interval_is_rounded_alike_everywhere_and_has_no_negative_zero():
    estimate = Estimate(0.1234, -0.001, 0.256, 50)
    assert interval(estimate) == "0.00 to 0.26"
    assert interval(estimate, "z.0%") == "0% to 26%"
    assert with_interval(estimate) == "0.123 (0.00-0.26)"
    assert in_words(estimate) == "0.12 (95% interval 0.00 to 0.26)"
    assert with_interval(None) == "none"
