{{- with .Values.worker.autoscaling }}
{{- if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "maculink.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "maculink.name" $ }}-worker }
  minReplicas: {{ $.Values.worker.replicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: {{ .cpuPercent }} } }
    {{- with .backlogPerWorker }}
    - type: External
      external:
        metric: { name: maculink_backlog, selector: { matchLabels: { stage: analyse } } }
        target: { type: AverageValue, averageValue: {{ quote . }} }
    {{- end }}
{{- end }}
{{- end }}
{{- range $component := list "listener" "worker" "results" "web" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "maculink.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "maculink.component" (list $ $component) | nindent 6 }}
{{- end }}
