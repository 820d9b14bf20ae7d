# If it fails, the upgrade stops before any pod is replaced.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "maculink.metadata" (list . "migration") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "maculink.component" (list . "migration") | nindent 8 }}
    spec:
      {{- include "maculink.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migration
          {{- include "maculink.container" . | nindent 10 }}
          command: [maculink, migrate]
          env:
            - { name: MACULINK_DATA_DIR, value: /tmp/unused }
            - { name: MACULINK_DATABASE_URL, valueFrom: { secretKeyRef: {{ toJson .Values.secrets.database_url }} } }
          resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 1Gi } }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
      volumes: [{ name: tmp, emptyDir: {} }]
