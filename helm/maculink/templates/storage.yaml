{{- if not .Values.storage.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "maculink.metadata" (list . "data") | nindent 2 }}
  annotations: { helm.sh/resource-policy: keep } # uninstalling deletes no scan
spec:
  accessModes: [{{ .Values.storage.accessMode }}]
  {{- with .Values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources: { requests: { storage: {{ quote .Values.storage.size }} } }
{{- end }}
