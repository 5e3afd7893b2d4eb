# docs/kubernetes.md explains these. Give auth.secret or auth.allowAnonymous, and your images.

# Grow by one in each zone. Before you lower this, drain the nodes with the highest numbers.
nodes: 3

# Built from the Dockerfile. The tag defaults to the chart's appVersion.
image:
  repository: shardq
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Any option of `shardq serve` that the chart does not set itself, without its dashes.
settings:
  max-memory: 512MiB
  log-format: json

# Keep memory well above max-memory, which does not count the store's pages. A limit on CPU can
# pause a node for long enough that the others take its partitions over.
resources:
  requests: {cpu: 500m, memory: 1Gi}

storage:
  size: 50Gi
  className: ""  # empty for the default class

zones:
  # The label of Kubernetes' nodes that names their zone. If it is empty, each pod is a zone of its
  # own, and the chart needs no ClusterRole.
  label: topology.kubernetes.io/zone
  whenUnsatisfiable: DoNotSchedule

auth:
  secret: ""  # has the auth file under `keys`
  allowAnonymous: false

tls:
  secret: ""  # has tls.crt, tls.key and ca.crt

kafka:
  enabled: false
  advertise: ""  # HOST:PORT, which may use $(POD_NAME); empty for the pod's name in the cluster

service:
  type: ClusterIP
  annotations: {}

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}

etcd:
  # An etcd of yours. If there are no endpoints, the chart runs its own.
  external:
    endpoints: []
    tlsSecret: ""  # has ca.crt, and with clientCertificate also tls.crt and tls.key
    clientCertificate: false
    userSecret: ""  # has username and password

  # The rest is for the chart's own etcd. Its number of members cannot be changed later.
  members: 3
  image:
    repository: shardq-etcd
    tag: ""
    pullPolicy: IfNotPresent
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  storage:
    size: 8Gi
    className: ""
  networkPolicy: true  # admits only the release's nodes and members
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}

# Keeps copies of one site's queues at another. A site with no servers is this release.
mirror:
  enabled: false
  replicas: 1
  queues: []  # empty for all
  source:
    servers: []  # HOST:PORT
    keySecret: ""  # has ID:SECRET under `key`
    tlsSecret: ""  # has ca.crt
    tls: false  # without tlsSecret: use TLS, and trust the image's authorities
  target:
    servers: []
    keySecret: ""
    tlsSecret: ""
    tls: false
  # Any other option of `shardq mirror`, such as keep or name, without its dashes.
  settings: {}
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}

monitoring:
  labels: {}  # by which your Prometheus selects ServiceMonitors and PrometheusRules
  serviceMonitor:
    enabled: false
    interval: 30s
    keySecret: ""  # has the username and password of a key with monitor=*
  # These two cover every release that Prometheus scrapes, so turn them on in only one.
  alerts:
    enabled: false
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# For every pod. The images' user is 7470.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 7470
  runAsGroup: 7470
  fsGroup: 7470
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

clusterDomain: cluster.local
