apiVersion: 1
providers:
  - { name: Maculink, type: file, options: { path: /etc/grafana/dashboards } }
