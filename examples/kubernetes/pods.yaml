# An urgent and a background pod, in a stock image. The programs come from a ConfigMap named "examples".
apiVersion: v1
kind: Pod
metadata:
  name: urgent
  namespace: deft
  labels: {app.kubernetes.io/name: urgent}
spec:
  restartPolicy: Never
  securityContext: {runAsUser: 2001}
  volumes:
    - name: library
      emptyDir: {}
    - name: table
      hostPath: {path: /run/deft, type: Directory}
    - name: examples
      configMap: {name: examples}
  initContainers:
    - name: deft
      image: registry.example.com/deft:latest
      # The folder exists a moment before the DaemonSet has opened it to all users.
      command: [sh, -c, "install /usr/local/lib/libdeft.so /opt/deft && until test -k /run/deft; do sleep 1; done"]
      volumeMounts:
        - {name: library, mountPath: /opt/deft}
        - {name: table, mountPath: /run/deft}
  containers:
    - name: main
      image: pytorch/pytorch:2.11.0-cuda13.0-cudnn9-runtime
      command: [python, /examples/urgent.py]
      env:
        - {name: LD_PRELOAD, value: /opt/deft/libdeft.so}
        - {name: DEFT_PRIORITY, value: high}
        - {name: USER, value: urgent}  # PyTorch asks for the user's name, and the image has none for this uid.
      resources:
        limits: {nvidia.com/gpu: 1}
      volumeMounts:
        - {name: library, mountPath: /opt/deft, readOnly: true}
        - {name: table, mountPath: /run/deft}
        - {name: examples, mountPath: /examples}
---
apiVersion: v1
kind: Pod
metadata:
  name: background
  namespace: deft
  labels: {app.kubernetes.io/name: background}
spec:
  restartPolicy: Never
  securityContext: {runAsUser: 2002}
  affinity:  # Only for the demonstration: the same node as the urgent pod.
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app.kubernetes.io/name: urgent}
  volumes:
    - name: library
      emptyDir: {}
    - name: table
      hostPath: {path: /run/deft, type: Directory}
    - name: examples
      configMap: {name: examples}
  initContainers:
    - name: deft
      image: registry.example.com/deft:latest
      # The folder exists a moment before the DaemonSet has opened it to all users.
      command: [sh, -c, "install /usr/local/lib/libdeft.so /opt/deft && until test -k /run/deft; do sleep 1; done"]
      volumeMounts:
        - {name: library, mountPath: /opt/deft}
        - {name: table, mountPath: /run/deft}
  containers:
    - name: main
      image: pytorch/pytorch:2.11.0-cuda13.0-cudnn9-runtime
      command: [python, /examples/background.py]
      env:
        - {name: LD_PRELOAD, value: /opt/deft/libdeft.so}
        - {name: DEFT_PRIORITY, value: low}
        - {name: USER, value: background}  # PyTorch asks for the user's name, and the image has none for this uid.
      resources:
        limits: {nvidia.com/gpu: 1}
      volumeMounts:
        - {name: library, mountPath: /opt/deft, readOnly: true}
        - {name: table, mountPath: /run/deft}
        - {name: examples, mountPath: /examples}
