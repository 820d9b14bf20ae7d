{{- if .Values.monitoring.enabled }}
{{- $name := include "maculink.name" . }}
# Apart from the others, so that no load balancer exposes metrics, and unready pods are scraped.
apiVersion: v1
kind: Service
metadata:
  {{- include "maculink.metadata" (list . "metrics") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "maculink.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 8080, targetPort: http }
    - { name: triton, port: 8002, targetPort: metrics }
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  selector:
    matchLabels:
      {{- include "maculink.component" (list . "metrics") | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.monitoring.interval }}
      honorLabels: true # or the operator's own `service` label would replace ours
    - port: triton
      interval: {{ .Values.monitoring.interval }}
      metricRelabelings:
        - { sourceLabels: [__name__], regex: "nv_(.*)", targetLabel: __name__, replacement: "maculink_triton_$1" }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
