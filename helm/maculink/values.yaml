image:
  repository: maculink # built from deploy/Dockerfile, and pushed to your own registry
  tag: "" # by default, the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Any of docs/configuration.md. Without `senders`, the listener is on loopback and nobody can send.
settings:
  silent: true
  keep_pixels_days: 90
  # pacs: PACS@pacs.example.org:104
  # senders: [{ae_title: PACS, address: 192.0.2.10}]

# Settings whose values are in Secrets that you have made. PostgreSQL and Redis are your own.
secrets:
  database_url: { name: maculink, key: database_url }
  broker_url: { name: maculink, key: broker_url }
  # oidc_client_secret: {name: maculink, key: oidc_client_secret}

# The file store and the models, which every pod shares. It must be writable by user 10001.
storage:
  existingClaim: ""
  className: ""
  size: 500Gi
  accessMode: ReadWriteMany # ReadWriteOnce will do on a single node

# A Secret with tls.crt, tls.key and ca.crt. For grpc and triton, the certificate must name those
# two Services. HTTP's TLS ends at the Ingress.
tls:
  secretName: ""
  ports: [dicom, mllp, grpc, triton]
  clientCertificates: [grpc]

listener:
  replicas: 2
  resources: { requests: { cpu: 200m, memory: 384Mi }, limits: { memory: 1536Mi } }
  service: { type: ClusterIP, annotations: {} }
ehr:
  replicas: 1
  resources: { requests: { cpu: 100m, memory: 320Mi }, limits: { memory: 1Gi } }
  service: { type: ClusterIP, annotations: {} }
worker:
  replicas: 2 # with autoscaling, the least
  resources: { requests: { cpu: 500m, memory: 1Gi }, limits: { memory: 4Gi } }
  autoscaling:
    enabled: true
    maxReplicas: 8
    cpuPercent: 70
    backlogPerWorker: 0 # above 0, it also scales on maculink_backlog, by your metrics adapter
results:
  replicas: 2
  resources: { requests: { cpu: 300m, memory: 640Mi }, limits: { memory: 1536Mi } }
web:
  replicas: 2
  resources: { requests: { cpu: 200m, memory: 512Mi }, limits: { memory: 1536Mi } }
triton:
  image: nvcr.io/nvidia/tritonserver:25.08-py3
  replicas: 1
  gpus: 0
  resources: { requests: { cpu: "2", memory: 2Gi }, limits: { memory: 8Gi } }

ingress: { enabled: false, className: "", host: "", tlsSecretName: "", annotations: {} }

# Each `From` is a list of NetworkPolicy peers. An empty one admits nobody.
networkPolicy:
  enabled: true
  dicomFrom: [{ ipBlock: { cidr: 0.0.0.0/0 } }] # the listener also checks `senders`
  mllpFrom: [{ ipBlock: { cidr: 0.0.0.0/0 } }] # and the ehr service `ehr_senders`
  webFrom: [{ namespaceSelector: {} }]
  monitoringFrom: [{ namespaceSelector: {} }]
  egress: [] # rules for the PACS, PostgreSQL and Redis. With any, all else but DNS is closed

# A ServiceMonitor and the alert rules, which need the Prometheus Operator.
monitoring: { enabled: true, labels: {}, interval: 15s }
