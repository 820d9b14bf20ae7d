{{- $ports := include "maculink.ports" . | fromYaml }}
{{- range $service := list "listener" "worker" "results" "ehr" "web" }}
{{- $own := get $.Values $service }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "maculink.metadata" (list $ $service) | nindent 2 }}
spec:
  {{- if not (dig "autoscaling" "enabled" false $own) }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  selector:
    matchLabels:
      {{- include "maculink.component" (list $ $service) | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "maculink.component" (list $ $service) | nindent 8 }}
      annotations:
        checksum/settings: {{ include (print $.Template.BasePath "/settings.yaml") $ | sha256sum | quote }}
    spec:
      {{- include "maculink.pod" $ | nindent 6 }}
      {{- include "maculink.placement" $own | nindent 6 }}
      terminationGracePeriodSeconds: 30
      containers:
        - name: {{ $service }}
          {{- include "maculink.container" $ | nindent 10 }}
          command: [maculink, serve, {{ $service }}]
          envFrom: [{ configMapRef: { name: {{ include "maculink.name" $ }}-settings } }]
          env:
            {{- range $setting, $reference := $.Values.secrets }}
            - { name: MACULINK_{{ upper $setting }}, valueFrom: { secretKeyRef: {{ toJson $reference }} } }
            {{- end }}
            {{- if eq $service "results" }}
            - { name: MACULINK_RESULTS_ADDRESS, value: "0.0.0.0:50051" }
            {{- end }}
          ports:
            - { name: http, containerPort: 8080 }
            {{- with get $ports $service }}
            - { name: {{ .name }}, containerPort: {{ .number }} }
            {{- end }}
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 90 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 20, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 5, timeoutSeconds: 3 }
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/maculink }
            - { name: tmp, mountPath: /tmp }
            {{- if $.Values.tls.secretName }}
            - { name: tls, mountPath: /etc/tls, readOnly: true }
            {{- end }}
      volumes:
        {{- include "maculink.volumes" $ | nindent 8 }}
{{- end }}
