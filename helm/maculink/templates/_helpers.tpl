{{- define "maculink.name" -}}
{{ contains "maculink" .Release.Name | ternary .Release.Name (printf "%s-maculink" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "maculink.selector" -}}
app.kubernetes.io/name: maculink
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* These two take the root and a component. */}}
{{- define "maculink.component" -}}
{{ include "maculink.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "maculink.metadata" -}}
name: {{ include "maculink.name" (first .) }}-{{ last . }}
labels:
  {{- include "maculink.component" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{- define "maculink.pod" -}}
automountServiceAccountToken: false
# They would become MACULINK_ variables, which are settings.
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "maculink.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "maculink.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "maculink.confined" . }}
{{- end }}

{{- define "maculink.volumes" -}}
- name: data
  persistentVolumeClaim:
    claimName: {{ .Values.storage.existingClaim | default (printf "%s-data" (include "maculink.name" .)) | quote }}
- { name: tmp, emptyDir: {} }
{{- with .Values.tls.secretName }}
- { name: tls, secret: { secretName: {{ quote . }}, defaultMode: 288 } }
{{- end }}
{{- end }}

{{- define "maculink.placement" -}}
nodeSelector: {{ .nodeSelector | default dict | toJson }}
tolerations: {{ .tolerations | default list | toJson }}
{{- end }}

{{/* The port that each component is called on, beside that of its metrics. */}}
{{- define "maculink.ports" -}}
listener: { name: dicom, number: 11112 }
ehr: { name: mllp, number: 2575 }
results: { name: grpc, number: 50051 }
triton: { name: grpc, number: 8001 }
{{- end }}
