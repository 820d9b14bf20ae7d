{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $ours := dict "podSelector" (dict "matchLabels" (include "maculink.selector" $ | fromYaml)) }}
{{- $callers := dict "listener" .dicomFrom "ehr" .mllpFrom "web" .webFrom "results" (list $ours) "triton" (list $ours) "worker" list }}
{{- $ports := merge (dict "web" (dict "number" 8080)) (include "maculink.ports" $ | fromYaml) }}
{{- $policy := . }}
{{- range $component, $from := $callers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "maculink.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "maculink.component" (list $ $component) | nindent 6 }}
  {{- $rules := list }}
  {{- if $from }}
  {{- $rules = append $rules (dict "from" $from "ports" (list (dict "port" (get $ports $component).number))) }}
  {{- end }}
  {{- with $policy.monitoringFrom }}
  {{- $rules = append $rules (dict "from" . "ports" (list (dict "port" (eq $component "triton" | ternary 8002 8080)))) }}
  {{- end }}
  ingress: {{ toJson $rules }}
  {{- if eq $component "triton" }}
  policyTypes: [Ingress, Egress] # it calls nobody
  {{- else if $policy.egress }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to: [{{ toJson $ours }}]
    {{- toYaml $policy.egress | nindent 4 }}
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
