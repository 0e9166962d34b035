"""`ragmon gaps`."""

from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.common import JsonOption, PipelineOption, now, open_session, print_json, say, warn
from monitor.cli.week_option import LastWeekOption, parse_week, pastable
from monitor.errors import InputError
from monitor.text import shorten

if TYPE_CHECKING:
    from monitor.control import Session
    from monitor.insights.gaps.results import GapGroup, WeekGaps

app = typer.Typer()

_SHOWN_QUESTIONS = 3


@app.command()
def gaps(
    week: LastWeekOption = None,
    top: Annotated[
        int | None, typer.Option(min=1, help="How many to show. By default 10, or all in JSON.")
    ] = None,
    to_golden: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="RANK", help="Send this gap's questions to the golden set."),
    ] = None,
    pipeline: PipelineOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the subjects that go unanswered, with the most failing requests first."""
    from monitor.insights.default_week import choose_week
    from monitor.insights.gaps.operations import weekly_gaps

    with open_session() as session:
        chosen = session.call(choose_week, pipeline, parse_week(week), now())
        # Ranks to send are those that were just shown, if the daemon still has them.
        found = session.call(weekly_gaps, *chosen, roughly=bool(to_golden))
        if to_golden:
            _send(session, found, to_golden, pipeline, as_json)
        elif as_json:
            print_json(found.gaps[:top])
        else:
            say_gaps(found, top or 10)
            if found.gaps:
                command = pastable("gaps --to-golden 1", pipeline, found.week)
                say(f"\nSend a gap's questions to the golden set with: {command}")


def say_gaps(found: "WeekGaps", most: int) -> None:
    from monitor.insights.gaps import wording

    say(f"{found.pipeline}, {found.week}: {wording.headline(found)}\n{wording.basis(found)}")
    for rank, gap in enumerate(found.gaps[:most], 1):
        say(f"\n{rank}. {gap.title}{'' if gap.confirmed else ' (possible)'}")
        for line in (
            f"About {gap.failing:,} of {gap.requests:,} requests fail. {wording.trend(gap)}.",
            *(reason.text for reason in gap.reasons),
            *_details(gap),
        ):
            say(f"   {line}")
    if len(found.gaps) > most:
        say(f"\n{len(found.gaps) - most} more are left out (--top).")


def _details(gap: "GapGroup") -> list[str]:
    from monitor.insights.gaps.golden import distinct_questions

    shown = list(distinct_questions(gap).values())[:_SHOWN_QUESTIONS]
    lines = [f"> {shorten(one.query, 80)}  [{shorten(one.request_id, 64)}]" for one in shown]
    names = [shorten(one.source or one.doc_id, 60) for one in gap.documents]
    return lines + [f"Nearest: {', '.join(names)}"] * bool(names)


def _send(
    session: "Session", found: "WeekGaps", ranks: list[int], pipeline: str | None, as_json: bool
) -> None:
    from monitor.insights.gaps.golden import distinct_questions, send_to_golden

    if max(ranks) > len(found.gaps):
        raise InputError(f"{found.week} has no gap {max(ranks)}: it has {len(found.gaps)}.")
    chosen = [found.gaps[rank - 1] for rank in dict.fromkeys(ranks)]
    seqs = [one.seq for gap in chosen for one in distinct_questions(gap).values()]
    sent = session.call(send_to_golden, found.pipeline, seqs, now())
    if left_out := len(seqs) - sent.added - sent.already:
        warn(f"Left out, as their results are not known: {left_out}.")
    if as_json:
        print_json(sent)
        return
    say(f"From {'; '.join(gap.title for gap in chosen)}: {sent.added} sent to the golden set.")
    if sent.already:
        say(f"{sent.already} had been sent before.")
    if sent.week:
        say(f"Label them on /review, or with: {pastable('review export', pipeline, sent.week)}")
        say("`ragmon golden export` writes them to your file, with any labels that they have.")
