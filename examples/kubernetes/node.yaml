# On each GPU node: makes the table's folder, and serves the metrics.
apiVersion: v1
kind: Namespace
metadata:
  name: deft
  labels:
    pod-security.kubernetes.io/enforce: privileged  # The stricter levels forbid hostPath and hostPID.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: deft
  namespace: deft
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: deft}
  template:
    metadata:
      labels: {app.kubernetes.io/name: deft}
      annotations:  # Scrape with honor_labels: true, to keep the pod and namespace of each process.
        prometheus.io/scrape: "true"
        prometheus.io/port: "9747"
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      hostPID: true  # To see the processes of other pods.
      securityContext: {runAsUser: 0}
      volumes:
        - name: table
          hostPath: {path: /run/deft, type: DirectoryOrCreate}
      initContainers:
        - name: open-folder
          image: registry.example.com/deft:latest
          command: [chmod, "1777", /run/deft]  # The kubelet makes it writable for root only.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: table, mountPath: /run/deft}
      containers:
        - name: metrics
          image: registry.example.com/deft:latest
          command: [deft, metrics, --listen, "0.0.0.0:9747"]
          env:  # NVML for every GPU, without taking a share of one. This needs NVIDIA's container runtime.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          ports:
            - {name: metrics, containerPort: 9747}
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # A pod's name is read from its process's environment, whoever owns that.
            capabilities: {drop: [ALL], add: [SYS_PTRACE, DAC_READ_SEARCH]}
          volumeMounts:
            - {name: table, mountPath: /run/deft, readOnly: true}
