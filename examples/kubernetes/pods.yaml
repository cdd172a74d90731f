# An urgent and a background pod, in a stock image. The programs come from a ConfigMap named "examples".
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: interactive}
value: 1000
preemptionPolicy: Never
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: batch}
value: 0
---
apiVersion: v1
kind: Pod
metadata:
  name: urgent
  namespace: serving
  labels: {app: urgent}
  annotations: {deft/slo: 20ms}
spec:
  priorityClassName: interactive
  restartPolicy: Never
  containers:
    - name: main
      image: pytorch/pytorch:2.11.0-cuda13.0-cudnn9-runtime
      command: [python, /examples/urgent.py]
      resources:
        limits: {nvidia.com/gpu: 1}
      volumeMounts:
        - {name: examples, mountPath: /examples}
  volumes:
    - name: examples
      configMap: {name: examples}
---
apiVersion: v1
kind: Pod
metadata:
  name: background
  namespace: research
spec:
  priorityClassName: batch
  restartPolicy: Never
  affinity:  # Only for the demonstration: the same node as the urgent pod.
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          namespaces: [serving]
          labelSelector:
            matchLabels: {app: urgent}
  containers:
    - name: main
      image: pytorch/pytorch:2.11.0-cuda13.0-cudnn9-runtime
      command: [python, /examples/background.py]
      resources:
        limits: {nvidia.com/gpu: 1}
      volumeMounts:
        - {name: examples, mountPath: /examples}
  volumes:
    - name: examples
      configMap: {name: examples}
