global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# Name the hospital's Alertmanager here, or alerts show only in Prometheus and Grafana.
alerting:
  alertmanagers:
    - static_configs: [{ targets: [] }]

scrape_configs:
  - job_name: maculink
    static_configs:
      - targets: ["listener:8080", "results:8080", "ehr:8080", "web:8080"]
    dns_sd_configs:
      - { names: [worker], type: A, port: 8080 } # there may be several
  - job_name: maculink-triton
    static_configs:
      - targets: ["triton:8002"]
    metric_relabel_configs:
      - { source_labels: [__name__], regex: "nv_(.*)", target_label: __name__, replacement: "maculink_triton_$1" }
