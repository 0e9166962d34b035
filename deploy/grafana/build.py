"""Writes the dashboards with Grafana's SDK. Run `python deploy/grafana/build.py` after a change."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

FOLDER = Path(__file__).with_name("dashboards")
SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
PIPELINE = 'pipeline="$pipeline"'


def chosen(metric, by="", where=""):
    """For the chosen pipeline, as one line across restarts, whose `instance` may differ."""
    selector = f"{metric}{{{', '.join(filter(None, [PIPELINE, where]))}}}"
    return f"max by ({by}) ({selector})" if by else f"max({selector})"


def store_rate(counter, by):
    """`rate` would count twice what came between two turns of one replica as the leader."""
    return f"clamp_min(deriv(max by ({by}) ({counter})[$__rate_interval:]), 0)"


def with_queries(panel, title, about, queries, instant=False):
    """`queries` has an expression for each legend."""
    for letter, (legend, expression) in zip("ABCDEF", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        panel.with_target(query.instant() if instant else query.range())
    return panel.title(title).description(about).datasource(SOURCE)


def graph(title, about, unit, queries, width=8):
    legend = common.VizLegendOptions().show_legend(True)
    legend.display_mode(styles.LegendDisplayMode.LIST).placement(styles.LegendPlacement.BOTTOM)
    tooltip = common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI)
    panel = timeseries.Panel().span(width).height(8).unit(unit).legend(legend).tooltip(tooltip)
    return with_queries(panel.axis_soft_min(0).line_width(2), title, about, queries)


def figure(title, about, unit, queries, words=None, red_from=None):
    """The present value. `words` gives values a text and a colour."""
    steps = [model.Threshold(value=None, color="text")]
    if red_from is not None:
        steps.append(model.Threshold(value=red_from, color="red"))
    panel = stat.Panel().span(4).height(4).unit(unit).no_value("none")
    panel.thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    if words:
        options = {value: model.ValueMappingResult(*shown) for value, shown in words.items()}
        panel.mappings([model.ValueMap(options=options)])
    return with_queries(panel, title, about, queries, instant=True)


def weekly_recall():
    queries = {
        "recall@5": chosen("ragmon_weekly_recall"),
        "high": chosen("ragmon_weekly_recall_high"),
        "low": chosen("ragmon_weekly_recall_low"),
        "baseline": chosen("ragmon_weekly_recall_baseline"),
        "target": chosen("ragmon_weekly_recall_target"),
    }
    about = "The newest reviewed week and its 95% interval. It moves when labels arrive."
    panel = graph("Weekly recall", about, "percentunit", queries, width=16).axis_soft_max(1)
    dashed = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}
    edge = {"custom.lineWidth": 0, "custom.showPoints": "never"}
    for name, colour, look in [
        ("recall@5", "blue", {}),
        ("high", "blue", edge | {"custom.fillBelowTo": "low", "custom.fillOpacity": 15}),
        ("low", "blue", edge),
        ("baseline", "text", dashed),
        ("target", "green", dashed),
    ]:
        values = look | {"color": {"mode": "fixed", "fixedColor": colour}}
        panel.override_by_name(name, [model.DynamicConfigValue(*item) for item in values.items()])
    return panel


def top_heat_map():
    counts = f"increase(ragmon_top1_similarity_bucket{{{PIPELINE}}}[$__rate_interval])"
    query = prometheus.Dataquery().ref_id("A").expr(f"sum by (le) ({counts})").range()
    colours = heatmap.HeatmapColorOptions().mode("scheme").scheme("Blues").steps(64)
    return (
        heatmap.Panel()
        .title("Top-1 similarity by request")
        .description("Empty for a pipeline whose scores are not similarities.")
        .datasource(SOURCE)
        .span(12)
        .height(8)
        .calculate(False)
        .color(colours)
        .max_data_points(120)
        .with_target(query.format(PromQueryFormat.HEATMAP).legend_format("{{le}}"))
    )


def by_model(title, about, unit, *metrics, width=8):
    expression = " or ".join(chosen(metric, "embedding_model") for metric in metrics)
    return graph(title, about, unit, {"{{embedding_model}}": expression}, width)


def latency(stage):
    by = "percentile, embedding_model"
    expression = chosen("ragmon_recent_latency_seconds", by, f'stage="{stage}"')
    queries = {"{{percentile}} {{embedding_model}}": expression}
    return graph(f"{stage.capitalize()} latency", "Over the recent window.", "s", queries)


def quality():
    verdict = figure(
        "Verdict",
        "On the newest reviewed week.",
        "none",
        {"{{verdict}}": chosen("ragmon_weekly_verdict", "verdict") + " == 1"},
    )
    queue = {
        "reviewed": chosen("ragmon_review_queue_reviewed"),
        "queued": chosen("ragmon_review_queue_requests"),
    }
    return {
        "Now": [
            figure(
                "Open incidents",
                "Alerts found without labels. `ragmon drift` explains them.",
                "none",
                {"open": chosen("ragmon_incidents_open", where='severity="alert"')},
                red_from=1,
            ),
            verdict.text_mode(styles.BigValueTextMode.NAME),
            figure(
                "Recall@5",
                "Of the newest reviewed week.",
                "percentunit",
                {"recall": chosen("ragmon_weekly_recall")},
            ),
            figure(
                "Baseline",
                "What that week is held against.",
                "percentunit",
                {"baseline": chosen("ragmon_weekly_recall_baseline")},
            ),
            figure(
                "Reviewed",
                "Of the newest queue.",
                "percentunit",
                {"reviewed": " / ".join(queue.values())},
            ),
            figure(
                "Golden set",
                "The last replay. None without `golden.endpoint`.",
                "none",
                {"passed": chosen("ragmon_golden_passed")},
                words={"0": ("failed", "red"), "1": ("passed", "green")},
            ),
        ],
        "Reviewed requests": [
            weekly_recall(),
            graph("Review progress", "The newest queue, with its top-up.", "none", queue),
        ],
        "Live traffic": [
            by_model(
                "Mean top-1 score",
                "Over the recent window. Lower is better where scores are distances.",
                "none",
                "ragmon_top1_similarity_mean",
                "ragmon_top1_score_mean",
                width=12,
            ),
            top_heat_map(),
            by_model(
                "Top-1 under 0.5",
                "Share of scored requests, where scores are similarities.",
                "percentunit",
                "ragmon_low_similarity_ratio",
            ),
            by_model(
                "No results", "Share of requests.", "percentunit", "ragmon_empty_results_ratio"
            ),
            by_model(
                "Thumbs-down", "Share of rated requests.", "percentunit", "ragmon_thumbs_down_ratio"
            ),
            *map(latency, ("retrieval", "generation", "total")),
        ],
        "Golden set and answers": [
            graph(
                "Golden-set scores",
                "From the scheduled replay. Empty without `golden.endpoint`.",
                "percentunit",
                {"{{metric}}": chosen("ragmon_golden_score", "metric")},
            ),
            graph(
                "Known answers",
                "Recall@5 of the last day's requests that repeat a reviewed question.",
                "percentunit",
                {"recall@5": chosen("ragmon_known_answers_recall")},
            ),
            graph(
                "Answer scores",
                "The judge's grades of the newest week. Empty without `judge.base_url`.",
                "percentunit",
                {"{{metric}}": chosen("ragmon_answer_score", "metric")},
            ),
            graph(
                "Answer scores on live traffic",
                "Means of the last day: your own `answer_scores`, and the local models' grades.",
                "none",
                {"{{name}} ({{source}})": chosen("ragmon_recent_answer_score", "name, source")},
                width=24,
            ),
        ],
    }


def monitor():
    due = "max by (task) (ragmon_job_due_timestamp_seconds)"
    works = {"0": ("no", "red"), "1": ("yes", "green")}
    stored = store_rate('ragmon_requests_total{pipeline=~"$pipeline"}', "pipeline")
    return {
        "Now": [
            figure(
                "Up", "The daemon, or any replica.", "none", {"up": 'max(up{job="ragmon"})'}, works
            ),
            figure(
                "Store writable",
                "No while writes fail.",
                "none",
                {"writable": "min(ragmon_store_writable)"},
                works,
            ),
            figure(
                "Kafka readable",
                "None without Kafka.",
                "none",
                {"up": "min(ragmon_kafka_up)"},
                works,
            ),
            figure(
                "Failing jobs",
                "`ragmon status` says why.",
                "none",
                {"failing": "sum(max by (task) (ragmon_job_failing))"},
                red_from=1,
            ),
            figure(
                "Undelivered",
                "Messages in the outbox. None without a channel.",
                "none",
                {"waiting": "sum(max by (channel) (ragmon_outbox_waiting))"},
                red_from=1,
            ),
            figure(
                "Disk free",
                "On the data folder's disk.",
                "percentunit",
                {"free": "min(ragmon_disk_free_bytes / ragmon_disk_size_bytes)"},
            ),
        ],
        "Ingest": [
            graph("Requests stored", "From every source.", "reqps", {"{{pipeline}}": stored}),
            graph(
                "Kafka lag",
                "Records not yet stored.",
                "short",
                {"{{topic}}": "max by (topic) (ragmon_kafka_lag_records)"},
            ),
            graph(
                "Rejects",
                "The view `rejects` has their reasons.",
                "reqps",
                {"{{source}}": store_rate("ragmon_rejects_total", "source")},
            ),
        ],
        "Alerts and jobs": [
            graph(
                "Oldest message in the outbox",
                "0 when everything is delivered.",
                "s",
                {"{{channel}}": "max by (channel) (ragmon_outbox_oldest_age_seconds)"},
            ),
            graph(
                "Jobs past their time",
                "Frequent jobs are recorded twice a minute, so up to 30 s is on time.",
                "s",
                {"{{task}}": f"clamp_min(time() - {due}, 0)"},
            ),
            graph(
                "Time since each job worked",
                "The weekly sample climbs to a week.",
                "s",
                {"{{task}}": "time() - max by (task) (ragmon_job_last_success_timestamp_seconds)"},
            ),
        ],
        "Resources": [
            graph(
                "Disk",
                "With less free room than the store takes, ingest waits during compaction.",
                "bytes",
                {"store": "max(ragmon_store_size_bytes)", "free": "min(ragmon_disk_free_bytes)"},
            ),
            graph(
                "Memory",
                "`store.memory_limit_mb` bounds the database's share.",
                "bytes",
                {"resident": "max(ragmon_process_resident_memory_bytes)"},
            ),
            graph(
                "CPU",
                "100% is one core.",
                "percentunit",
                {"used": "sum(rate(ragmon_process_cpu_seconds_total[$__rate_interval]))"},
            ),
        ],
        "Replicas": replicas(works),
    }


def replicas(works):
    shared = "Only with a shared store."
    leader = figure(
        "Leader",
        f"It runs the jobs, and exports the store's figures. {shared}",
        "none",
        {"{{instance}}": "ragmon_leader == 1"},
    )
    at_work = {"replicas": "sum(ragmon_replica_up)"}
    lake = {"up": "min(ragmon_lake_up)"}
    return [
        figure("Replicas at work", shared, "none", at_work).span(8),
        leader.text_mode(styles.BigValueTextMode.NAME).span(8),
        figure("Lake reachable", f"From every replica. {shared}", "none", lake, works).span(8),
        graph(
            "Each replica",
            "2 while it leads, 1 while it works, and 0 while it cannot.",
            "none",
            {"{{instance}}": "ragmon_replica_up + ragmon_leader"},
        ),
        graph(
            "Waiting for the lake",
            "Commits of requests that are still in Postgres.",
            "short",
            {"commits": "max(ragmon_lake_unmoved_commits)"},
        ),
        graph(
            "Oldest request not in the lake",
            "Up to about a minute is on time.",
            "s",
            {"age": "max(ragmon_lake_unmoved_age_seconds)"},
        ),
    ]


def incidents():
    marks = dashboard.AnnotationQuery().name("Incidents").datasource(SOURCE).icon_color("red")
    # The SDK has no setters for the keys that Grafana's Prometheus source reads.
    return as_data(marks.enable(True).build()) | {
        "expr": chosen("ragmon_incident_active", "signal, severity"),
        "titleFormat": "{{signal}}",
        "tagKeys": "severity",
        "step": "60s",
    }


def changes():
    marks = dashboard.AnnotationQuery().name("Marks").datasource(SOURCE).icon_color("blue")
    return as_data(marks.enable(True).build()) | {
        "expr": chosen("ragmon_mark_timestamp_seconds", "text") + " * 1000",
        "titleFormat": "{{text}}",
        "useValueForTime": True,
        "step": "60s",
    }


def board(name, title, rows, all_pipelines):
    pipeline = (
        dashboard.QueryVariable("pipeline")
        .label("Pipeline")
        .datasource(SOURCE)
        .query("label_values(ragmon_requests_total, pipeline)")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(all_pipelines)
        .include_all(all_pipelines)
    )
    others = dashboard.DashboardLink("ragmon").type(model.DashboardLinkType.DASHBOARDS)
    built = (
        dashboard.Dashboard(title)
        .uid(f"ragmon-{name}")
        .tags(["ragmon"])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["ragmon"]).keep_time(True))
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
        .with_variable(pipeline)
    )
    for heading, panels in rows.items():
        built.with_row(dashboard.Row(heading))
        for panel in panels:
            built.with_panel(panel)
    data = as_data(built.build())
    for number, panel in enumerate(data["panels"], start=1):
        panel["id"] = number
    return data


def as_data(built):
    return json.loads(JSONEncoder().encode(built))


def dashboards():
    return {
        "quality.json": board("quality", "ragmon: retrieval quality", quality(), False)
        | {"annotations": {"list": [incidents(), changes()]}},
        "monitor.json": board("monitor", "ragmon: the monitor", monitor(), True),
    }


if __name__ == "__main__":
    for name, data in dashboards().items():
        (FOLDER / name).write_text(json.dumps(data, indent=2) + "\n")
