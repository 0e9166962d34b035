apiVersion: 1
providers:
  - name: ragmon
    folder: ragmon
    type: file
    options:
      path: /etc/grafana/dashboards
