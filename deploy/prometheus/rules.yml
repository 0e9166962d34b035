# Faults that ragmon cannot be relied on to report about itself. It sends the alerts on retrieval
# quality directly, so there is no rule for those.
#
# Replicas of one store make one alert, so the labels that tell them apart are dropped. The store's
# figures come from the leader alone, and `last_over_time` bridges a hand-over.
groups:
  - name: ragmon
    rules:
      # Every threshold is here. How long it must be passed is each alert's `for`.

      # Records waiting in a topic. A daemon that keeps up has a few seconds of traffic waiting.
      - record: ragmon:limit:kafka_lag_records
        expr: vector(10000)
      # Seconds past a job's time. The weekly sample waits up to an hour for a broker.
      - record: ragmon:limit:job_overdue_seconds
        expr: vector(2 * 3600)
      # Seconds that a message has waited. Retries are at most five minutes apart.
      - record: ragmon:limit:outbox_age_seconds
        expr: vector(10 * 60)
      # The share of the data folder's disk that must stay free.
      - record: ragmon:limit:disk_free_ratio
        expr: vector(0.1)
      # Days until that disk is forecast to be full.
      - record: ragmon:limit:disk_days_left
        expr: vector(14)
      # Seconds since the newest backup, where the daemon makes them. This suits a daily schedule.
      - record: ragmon:limit:backup_age_seconds
        expr: vector(2 * 86400)
      # Seconds that requests have waited in Postgres for the lake. They usually wait under a minute.
      - record: ragmon:limit:lake_unmoved_age_seconds
        expr: vector(10 * 60)

      - alert: RagmonDown
        expr: |
          min without (instance, pod, node) (up{job="ragmon"}) == 0
            unless ignoring (instance, pod, node) ragmon_replica_up
            or absent(up{job="ragmon"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: ragmon cannot be scraped, so nothing is watching retrieval.
          runbook: docs/runbook.md#ragmondown

      - alert: RagmonReplicaDown
        expr: |
          (up{job="ragmon"} == 0 or ragmon_replica_up == 0)
            and ignoring (instance, pod, node) ragmon_replica_up == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The replica {{ $labels.instance }} is not working. The others have its work."
          runbook: docs/runbook.md#ragmonreplicadown

      - alert: RagmonLakeBehind
        expr: |
          max without (instance, pod, node) (last_over_time(ragmon_lake_unmoved_age_seconds[3m]))
            > scalar(ragmon:limit:lake_unmoved_age_seconds)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Requests have waited {{ $value | humanizeDuration }} in Postgres for the lake."
          runbook: docs/runbook.md#ragmonlakebehind

      - alert: RagmonStoreUnwritable
        expr: |
          min without (instance, pod, node) (ragmon_store_writable unless ragmon_store_damaged == 1) == 0
            unless ignoring (instance, pod, node) ragmon_replica_up == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: ragmon cannot write to its store.
          runbook: docs/runbook.md#ragmonstoreunwritable

      - alert: RagmonStoreDamaged
        expr: ragmon_store_damaged == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Part of ragmon's store cannot be read, so it takes no more records.
          runbook: docs/runbook.md#ragmonstoredamaged

      - alert: RagmonKafkaUnreadable
        expr: min without (instance, pod, node) (ragmon_kafka_up) == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: ragmon cannot read every Kafka partition.
          runbook: docs/runbook.md#ragmonkafkaunreadable

      - alert: RagmonKafkaLagging
        expr: |
          max without (instance, pod, node) (last_over_time(ragmon_kafka_lag_records[3m]))
            > scalar(ragmon:limit:kafka_lag_records)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "ragmon is {{ $value | humanize }} records behind on {{ $labels.topic }}."
          runbook: docs/runbook.md#ragmonkafkalagging

      - alert: RagmonJobFailing
        expr: max without (instance, pod, node) (last_over_time(ragmon_job_failing[3m])) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The job {{ $labels.task }} keeps failing."
          runbook: docs/runbook.md#ragmonjobfailing

      - alert: RagmonJobOverdue
        expr: |
          max without (instance, pod, node) (time() - last_over_time(ragmon_job_due_timestamp_seconds[3m]))
            > scalar(ragmon:limit:job_overdue_seconds)
            unless max without (instance, pod, node) (last_over_time(ragmon_job_failing[3m])) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The job {{ $labels.task }} is overdue."
          runbook: docs/runbook.md#ragmonjoboverdue

      - alert: RagmonAlertsUndeliverable
        expr: |
          max without (instance, pod, node) (last_over_time(ragmon_outbox_oldest_age_seconds[3m]))
            > scalar(ragmon:limit:outbox_age_seconds)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "ragmon's alerts are not reaching {{ $labels.channel }}."
          runbook: docs/runbook.md#ragmonalertsundeliverable

      - alert: RagmonDiskLow
        expr: ragmon_disk_free_bytes / ragmon_disk_size_bytes < scalar(ragmon:limit:disk_free_ratio)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "ragmon's disk has {{ $value | humanizePercentage }} free."
          runbook: docs/runbook.md#ragmondisklow

      - alert: RagmonDiskFilling
        expr: ragmon_disk_full_in_seconds / 86400 <= scalar(ragmon:limit:disk_days_left)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            ragmon's disk will be full in {{ $value | printf "%.0f" }} days.
            `ragmon status` names the value of retention.days that fits.
          runbook: docs/runbook.md#ragmondiskfilling

      - alert: RagmonBackupOld
        expr: |
          max without (instance, pod, node) (last_over_time(ragmon_backup_age_seconds[3m]))
            > scalar(ragmon:limit:backup_age_seconds)
            and ignoring (instance, pod, node, task)
              last_over_time(ragmon_job_due_timestamp_seconds{task="backup"}[3m])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "ragmon's newest backup is {{ $value | humanizeDuration }} old."
          runbook: docs/runbook.md#ragmonbackupold

      - alert: RagmonPipelineBlind
        expr: max without (instance, pod, node) (last_over_time(ragmon_pipeline_blind[3m])) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "ragmon cannot see retrieval in {{ $labels.pipeline }}, so a fault would go unnoticed."
          runbook: docs/runbook.md#ragmonpipelineblind
