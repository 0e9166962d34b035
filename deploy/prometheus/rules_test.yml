# promtool test rules deploy/prometheus/rules_test.yml
# Each alert is silent a minute before its time and fires at it. Healthy series never fire.
rule_files:
  - rules.yml
evaluation_interval: 1m

tests:
  - name: a daemon that is down fires, and one that only restarts does not
    interval: 1m
    input_series:
      - series: up{job="ragmon", store="down"}
        values: 1 0x10
      - series: up{job="ragmon", store="restarted"}
        values: 1 0 0 1x10
      - series: up{job="another", instance="another"}
        values: 0x10
    alert_rule_test:
      - { alertname: RagmonDown, eval_time: 5m }
      - alertname: RagmonDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: ragmon, store: down }
            exp_annotations: &down
              summary: ragmon cannot be scraped, so nothing is watching retrieval.
              runbook: docs/runbook.md#ragmondown

  - name: a daemon that is no longer a target fires too
    interval: 1m
    input_series:
      - series: up{job="ragmon", instance="gone"}
        values: 1 stale
    alert_rule_test:
      - { alertname: RagmonDown, eval_time: 5m }
      - alertname: RagmonDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: ragmon }
            exp_annotations: *down

  - name: a store that cannot be written fires until it can
    interval: 1m
    input_series:
      - series: ragmon_store_writable
        values: 0 0 0 1
    alert_rule_test:
      - { alertname: RagmonStoreUnwritable, eval_time: 1m }
      - alertname: RagmonStoreUnwritable
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: ragmon cannot write to its store.
              runbook: docs/runbook.md#ragmonstoreunwritable
      - { alertname: RagmonStoreUnwritable, eval_time: 3m }

  - name: Kafka that is unreadable or far ahead fires, and a burst does not
    interval: 1m
    input_series:
      - series: ragmon_kafka_up{store="cut-off"}
        values: 0x20
      - series: ragmon_kafka_up{store="healthy"}
        values: 1x20
      - series: ragmon_kafka_lag_records{topic="rag-logs"}
        values: 20000x20
      - series: ragmon_kafka_lag_records{topic="at-the-limit"}
        values: 10000x20
      - series: ragmon_kafka_lag_records{topic="burst"}
        values: 900000x10 0x10
    alert_rule_test:
      - { alertname: RagmonKafkaUnreadable, eval_time: 9m }
      - alertname: RagmonKafkaUnreadable
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, store: cut-off }
            exp_annotations:
              summary: ragmon cannot read every Kafka partition.
              runbook: docs/runbook.md#ragmonkafkaunreadable
      - { alertname: RagmonKafkaLagging, eval_time: 14m }
      - alertname: RagmonKafkaLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, topic: rag-logs }
            exp_annotations:
              summary: ragmon is 20k records behind on rag-logs.
              runbook: docs/runbook.md#ragmonkafkalagging

  - name: a job is failing or overdue, never both
    interval: 1m
    input_series:
      - series: ragmon_job_due_timestamp_seconds{task="weekly_sample"}
        values: 0x130
      - series: ragmon_job_due_timestamp_seconds{task="retention"}
        values: 0x130
      - series: ragmon_job_due_timestamp_seconds{task="drift"}
        values: 0+60x130
      - series: ragmon_job_failing{task="retention"}
        values: 1x130
      - series: ragmon_job_failing{task="drift"}
        values: 0x130
    alert_rule_test:
      - { alertname: RagmonJobFailing, eval_time: 14m }
      - alertname: RagmonJobFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, task: retention }
            exp_annotations:
              summary: The job retention keeps failing.
              runbook: docs/runbook.md#ragmonjobfailing
      - { alertname: RagmonJobOverdue, eval_time: 125m }
      - alertname: RagmonJobOverdue
        eval_time: 126m
        exp_alerts:
          - exp_labels: { severity: warning, task: weekly_sample }
            exp_annotations:
              summary: The job weekly_sample is overdue.
              runbook: docs/runbook.md#ragmonjoboverdue

  - name: a channel that takes nothing fires
    interval: 1m
    input_series:
      - series: ragmon_outbox_oldest_age_seconds{channel="slack"}
        values: 0+60x20
      - series: ragmon_outbox_oldest_age_seconds{channel="webhook"}
        values: 0x20
    alert_rule_test:
      - { alertname: RagmonAlertsUndeliverable, eval_time: 15m }
      - alertname: RagmonAlertsUndeliverable
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, channel: slack }
            exp_annotations:
              summary: ragmon's alerts are not reaching slack.
              runbook: docs/runbook.md#ragmonalertsundeliverable

  - name: a disk with under a tenth free fires
    interval: 1m
    input_series:
      - series: ragmon_disk_free_bytes{instance="low"}
        values: 9x20
      - series: ragmon_disk_size_bytes{instance="low"}
        values: 100x20
      - series: ragmon_disk_free_bytes{instance="at-the-limit"}
        values: 10x20
      - series: ragmon_disk_size_bytes{instance="at-the-limit"}
        values: 100x20
    alert_rule_test:
      - { alertname: RagmonDiskLow, eval_time: 14m }
      - alertname: RagmonDiskLow
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: low }
            exp_annotations:
              summary: ragmon's disk has 9% free.
              runbook: docs/runbook.md#ragmondisklow

  - name: damage fires under its own name only
    interval: 1m
    input_series:
      - series: ragmon_store_damaged
        values: 1x5
      - series: ragmon_store_writable
        values: 0x5
    alert_rule_test:
      - { alertname: RagmonStoreUnwritable, eval_time: 5m }
      - { alertname: RagmonStoreDamaged, eval_time: 0m }
      - alertname: RagmonStoreDamaged
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Part of ragmon's store cannot be read, so it takes no more records.
              runbook: docs/runbook.md#ragmonstoredamaged

  - name: a disk that will be full within two weeks fires
    interval: 1m
    input_series:
      - series: ragmon_disk_full_in_seconds{instance="soon"}
        values: 1054080x20
      - series: ragmon_disk_full_in_seconds{instance="later"}
        values: 1296000x20
    alert_rule_test:
      - { alertname: RagmonDiskFilling, eval_time: 14m }
      - alertname: RagmonDiskFilling
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: soon }
            exp_annotations:
              summary: >-
                ragmon's disk will be full in 12 days.
                `ragmon status` names the value of retention.days that fits.
              runbook: docs/runbook.md#ragmondiskfilling

  - name: an old backup fires where backups are scheduled
    interval: 1m
    input_series:
      - series: ragmon_backup_age_seconds{store="scheduled"}
        values: 259200x20
      - series: ragmon_job_due_timestamp_seconds{store="scheduled", task="backup"}
        values: 0x20
      - series: ragmon_backup_age_seconds{store="by-hand"}
        values: 259200x20
    alert_rule_test:
      - { alertname: RagmonBackupOld, eval_time: 14m }
      - alertname: RagmonBackupOld
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, store: scheduled }
            exp_annotations:
              summary: ragmon's newest backup is 3d 0h 0m 0s old.
              runbook: docs/runbook.md#ragmonbackupold

  - name: a pipeline that stays blind fires
    interval: 1m
    input_series:
      - series: ragmon_pipeline_blind{pipeline="hidden"}
        values: 1x70
      - series: ragmon_pipeline_blind{pipeline="seen"}
        values: 0x70
    alert_rule_test:
      - { alertname: RagmonPipelineBlind, eval_time: 59m }
      - alertname: RagmonPipelineBlind
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning, pipeline: hidden }
            exp_annotations:
              summary: ragmon cannot see retrieval in hidden, so a fault would go unnoticed.
              runbook: docs/runbook.md#ragmonpipelineblind

  - name: one replica that is down is a warning, and all of them are one alert
    interval: 1m
    input_series:
      - series: up{job="ragmon", instance="a", pod="a"}
        values: 0x40
      - series: up{job="ragmon", instance="b", pod="b"}
        values: 1x19 0x20
      - series: ragmon_replica_up{job="ragmon", instance="b", pod="b"}
        values: 1x19 stale
    alert_rule_test:
      - { alertname: RagmonReplicaDown, eval_time: 14m }
      - alertname: RagmonReplicaDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: ragmon, instance: a, pod: a }
            exp_annotations:
              summary: The replica a is not working. The others have its work.
              runbook: docs/runbook.md#ragmonreplicadown
      - { alertname: RagmonDown, eval_time: 24m }
      - { alertname: RagmonReplicaDown, eval_time: 25m }
      - alertname: RagmonDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, job: ragmon }
            exp_annotations: *down

  - name: a shared store is unwritable once no replica can write, and that is one alert
    interval: 1m
    input_series:
      - { series: 'ragmon_store_writable{instance="a"}', values: 0x20 }
      - { series: 'ragmon_replica_up{instance="a"}', values: 0x20 }
      - { series: 'ragmon_store_writable{instance="b"}', values: 1x9 0x10 }
      - { series: 'ragmon_replica_up{instance="b"}', values: 1x9 0x10 }
    alert_rule_test:
      - { alertname: RagmonStoreUnwritable, eval_time: 11m }
      - alertname: RagmonStoreUnwritable
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: ragmon cannot write to its store.
              runbook: docs/runbook.md#ragmonstoreunwritable

  - name: a lake that is behind stays one alert through a gap and an overlap of leaders
    interval: 1m
    input_series:
      - series: ragmon_lake_unmoved_age_seconds{instance="a", pod="a"}
        values: 30 900x7 stale
      - series: ragmon_lake_unmoved_age_seconds{instance="b", pod="b"}
        values: _x10 900x3 stale
      - series: ragmon_lake_unmoved_age_seconds{instance="c", pod="c"}
        values: _x13 900 900 30x9
    alert_rule_test:
      - { alertname: RagmonLakeBehind, eval_time: 5m }
      - alertname: RagmonLakeBehind
        eval_time: 6m
        exp_alerts: &behind
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Requests have waited 15m 0s in Postgres for the lake.
              runbook: docs/runbook.md#ragmonlakebehind
      - { alertname: RagmonLakeBehind, eval_time: 9m, exp_alerts: *behind }
      - { alertname: RagmonLakeBehind, eval_time: 13m, exp_alerts: *behind }
      - { alertname: RagmonLakeBehind, eval_time: 17m }
