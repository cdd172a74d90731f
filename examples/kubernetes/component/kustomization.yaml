# Adds Deft to the first container of each workload that has the label deft/inject=true, on a cluster without
# MutatingAdmissionPolicy. The workload's namespace must be in the chart's value "claims".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

# A merge finds a container only by its name. So the first one goes by a known name while it is patched.
patches:
  - target: &workloads
      kind: Deployment|StatefulSet|DaemonSet|Job
      labelSelector: deft/inject=true
    patch: |
      - {op: move, from: /spec/template/spec/containers/0/name, path: /spec/containerName}
      - {op: add, path: /spec/template/spec/containers/0/name, value: deft-target}
  - target: *workloads
    path: pod.yaml
  - target: *workloads
    patch: |
      - {op: move, from: /spec/containerName, path: /spec/template/spec/containers/0/name}
