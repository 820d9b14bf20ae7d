{{- $resources := deepCopy .Values.triton.resources }}
{{- with .Values.triton.gpus }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" .)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "maculink.metadata" (list . "triton") | nindent 2 }}
spec:
  replicas: {{ .Values.triton.replicas }}
  {{- if .Values.triton.gpus }}
  # There may be no spare GPU for a new pod to start on first.
  strategy: { rollingUpdate: { maxUnavailable: 1, maxSurge: 0 } }
  {{- end }}
  selector:
    matchLabels:
      {{- include "maculink.component" (list . "triton") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "maculink.component" (list . "triton") | nindent 8 }}
    spec:
      {{- include "maculink.pod" . | nindent 6 }}
      {{- include "maculink.placement" .Values.triton | nindent 6 }}
      initContainers:
        # Or the kubelet would make the folder, as root.
        - name: models-folder
          {{- include "maculink.container" . | nindent 10 }}
          command: [mkdir, -p, -m, "700", /var/lib/maculink/models]
          resources: { requests: { cpu: 10m, memory: 16Mi }, limits: { memory: 64Mi } }
          volumeMounts: [{ name: data, mountPath: /var/lib/maculink }]
      containers:
        - name: triton
          image: {{ quote .Values.triton.image }}
          {{- include "maculink.confined" . | nindent 10 }}
          command: [tritonserver]
          args:
            - --model-repository=/var/lib/maculink/models
            # Every replica then picks up a version that `maculink models install` adds.
            - --model-control-mode=poll
            - --repository-poll-secs=5
            - --exit-on-error=false
            - --strict-readiness=false
            - --exit-timeout-secs=10
            {{- if and .Values.tls.secretName (has "triton" .Values.tls.ports) }}
            - --grpc-use-ssl=true
            - --grpc-use-ssl-mutual=true
            - --grpc-server-cert=/etc/tls/tls.crt
            - --grpc-server-key=/etc/tls/tls.key
            - --grpc-root-cert=/etc/tls/ca.crt
            {{- end }}
          ports:
            - { name: health, containerPort: 8000 } # no Service or policy opens it to others
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          startupProbe: { httpGet: { path: /v2/health/live, port: health }, periodSeconds: 5, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /v2/health/live, port: health }, periodSeconds: 20, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /v2/models/biomarkers/ready, port: health }, periodSeconds: 5 }
          resources: {{ toJson $resources }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/maculink/models, subPath: models, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.tls.secretName }}
            - { name: tls, mountPath: /etc/tls, readOnly: true }
            {{- end }}
      volumes:
        {{- include "maculink.volumes" . | nindent 8 }}
