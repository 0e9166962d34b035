"""How the scheduled jobs are doing. The label is `task`, since Prometheus sets `job` itself."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from monitor.exporter.metric import Collector, Metric, Sample
from monitor.scheduling import Job
from monitor.store.state.jobs import last_runs
from monitor.workspace import Workspace

SUCCESS = Metric(
    "ragmon_job_last_success_timestamp_seconds", "gauge", "When each job last worked.", ("task",)
)
DUE = Metric(
    "ragmon_job_due_timestamp_seconds", "gauge", "When each job should next work.", ("task",)
)
FAILING = Metric("ragmon_job_failing", "gauge", "1 where a job's last run failed.", ("task",))


def collector(jobs: Sequence[Job]) -> Collector:
    started = datetime.now(UTC)

    def collect(ws: Workspace, now: datetime) -> Iterator[Sample]:
        runs = last_runs(ws.db)
        for job in jobs:
            run = runs.get(job.name)
            due = job.due_at(run, ws.settings.schedule.timezone) or started
            yield DUE(max(due, started).timestamp(), task=job.name)
            if run:
                yield SUCCESS(
                    run.last_success.timestamp() if run.last_success else None, task=job.name
                )
                yield FAILING(run.error is not None, task=job.name)

    return Collector([SUCCESS, DUE, FAILING], collect)
