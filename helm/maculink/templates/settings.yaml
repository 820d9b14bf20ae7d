{{- $name := include "maculink.name" . }}
{{- $own := dict "data_dir" "/var/lib/maculink" "web_host" "0.0.0.0" "mllp_port" 2575 }}
{{- $_ := set $own "triton_address" (printf "%s-triton:8001" $name) }}
{{- $_ = set $own "results_address" (printf "%s-results:50051" $name) }}
{{- if .Values.tls.secretName }}
{{- $_ = merge $own (dict "tls_certificate" "/etc/tls/tls.crt" "tls_key" "/etc/tls/tls.key" "tls_ca" "/etc/tls/ca.crt") }}
{{- $_ = set $own "tls_on" (without .Values.tls.ports "triton") }}
{{- $_ = set $own "tls_client_certificates" .Values.tls.clientCertificates }}
{{- $_ = set $own "triton_tls" (has "triton" .Values.tls.ports) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "maculink.metadata" (list . "settings") | nindent 2 }}
data:
  {{- range $values := list $own .Values.settings }}
  {{- range $setting, $value := $values }}
  MACULINK_{{ upper $setting }}: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
  {{- end }}
  {{- end }}
