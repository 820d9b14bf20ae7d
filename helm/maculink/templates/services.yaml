{{- $ports := include "maculink.ports" . | fromYaml }}
{{- range $component, $port := merge (dict "web" (dict "name" "http" "number" 8080)) $ports }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "maculink.metadata" (list $ $component) | nindent 2 }}
  {{- $outside := (get $.Values $component).service }}
  {{- with $outside }}
  annotations: {{ .annotations | default dict | toJson }}
  {{- end }}
spec:
  {{- if eq $port.name "grpc" }}
  clusterIP: None # so that each caller spreads its calls over the replicas
  {{- else if and $outside (ne $outside.type "ClusterIP") }}
  type: {{ $outside.type }}
  externalTrafficPolicy: Local # which keeps the sender's address, for the allow-list
  {{- end }}
  selector:
    {{- include "maculink.component" (list $ $component) | nindent 4 }}
  ports: [{ name: {{ $port.name }}, port: {{ $port.number }}, targetPort: {{ $port.name }} }]
{{- end }}
{{- if .Values.ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "maculink.metadata" (list . "web") | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- $host := required "ingress.host is needed" .Values.ingress.host | quote }}
  tls: [{ hosts: [{{ $host }}], secretName: {{ required "ingress.tlsSecretName is needed" .Values.ingress.tlsSecretName | quote }} }]
  rules:
    - host: {{ $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: { service: { name: {{ include "maculink.name" . }}-web, port: { name: http } } }
{{- end }}
