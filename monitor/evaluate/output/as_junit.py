"""A JUnit report that is red exactly when the gate is."""

import re
from xml.etree import ElementTree

from monitor.evaluate.gate.checks import Criterion, Outcome
from monitor.evaluate.output.summary import summarise
from monitor.evaluate.scoring.result import HEADLINE, Evaluation
from monitor.quality.intervals import with_interval
from monitor.sections import to_text
from monitor.text import printable


def to_junit(result: Evaluation, outcome: Outcome | None) -> bytes:
    """A test for each of the gate's checks. Without a gate, a passing one for each main metric."""
    figures = [Criterion(name, True, with_interval(result.metrics[name])) for name in HEADLINE]
    checks = figures if outcome is None else outcome.checks
    report = to_text(summarise(result, outcome))
    totals = {"tests": str(len(checks)), "failures": str(sum(not one.passed for one in checks))}
    suites = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(suites, "testsuite", totals, name="ragmon eval", errors="0")
    properties = ElementTree.SubElement(suite, "properties")
    for name, estimate in result.metrics.items():
        if estimate:
            ElementTree.SubElement(properties, "property", name=name, value=f"{estimate.value:.4f}")
    for check in checks:
        test = ElementTree.SubElement(suite, "testcase", classname="ragmon.gate", name=check.name)
        if check.passed:
            ElementTree.SubElement(test, "system-out").text = printable(check.detail)
        else:
            ElementTree.SubElement(test, "failure", message=printable(check.detail)).text = report
    ElementTree.indent(suites)
    xml = ElementTree.tostring(suites, encoding="unicode")
    # XML has no way to write these two.
    return (re.sub("[\ufffe\uffff]", "\ufffd", xml) + "\n").encode()
