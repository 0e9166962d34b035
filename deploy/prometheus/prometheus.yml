global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  # RagmonDown looks for this job name. List each replica, and never their load balancer.
  - job_name: ragmon
    static_configs:
      - targets: ["ragmon:8741"]
