image:
  repository: ""  # Where you have pushed the image. Required.
  tag: ""  # The default is the chart's version.
  pullPolicy: IfNotPresent
  pullSecrets: []  # The names of Secrets.

# Deft's priority for the pods of each PriorityClass, such as {serving: high, batch: low}.
priorityClasses: {}

# The lines of each pod's /etc/deft.conf: defaults and ceilings for all namespaces.
settings:
  DEFT_SHARE_BY: namespace

# The same for single namespaces, such as {research: {DEFT_WEIGHT: 3, DEFT_MEMORY_QUOTA: 20GiB}}.
namespaces: {}

# Namespaces whose pods get the node's folders as PersistentVolumeClaims, because they may not use hostPath. Helm adds
# those that it finds labelled for Deft and for the Pod Security level baseline or restricted.
claims: []

injection:
  enabled: true  # Turn it off on a cluster without MutatingAdmissionPolicy.
  gpuResources: ^nvidia\.com/(gpu|mig-)  # A container gets Deft if one of its limits has such a name.

# The folders on each node.
hostPaths:
  library: /var/lib/deft-library  # Must not be mounted noexec.
  tables: /run/deft  # Must be on tmpfs.
  usage: /var/lib/deft  # Should outlast a reboot.

daemonSet:
  # The two ways in which the exporter can see the GPUs without taking a share of one.
  runtimeClassName: auto  # "auto" is nvidia if Helm finds that class, and "" is the node's default runtime.
  nri: false  # The GPU Operator has cdi.nriPluginEnabled. No RuntimeClass is then used.
  nodeSelector:
    nvidia.com/gpu.present: "true"
  tolerations:  # GPU nodes are often tainted for one team or workload, and each needs the library.
    - operator: Exists
  priorityClassName: ""
  address: 0.0.0.0  # Where the exporter listens; "[::]" on a cluster with IPv6.
  port: 9747
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 256Mi}

# These two need the Prometheus Operator. The labels are those by which your Prometheus selects them.
podMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap, for Grafana's sidecar to load.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
