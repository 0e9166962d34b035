global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  # RagmonDown looks for this job name.
  - job_name: ragmon
    static_configs:
      - targets: ["ragmon:8741"]
