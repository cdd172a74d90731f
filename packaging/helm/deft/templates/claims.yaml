{{- /*
Pod Security's baseline level forbids hostPath in a pod, but allows a claim on a volume that is one. A volume is bound to
one claim, so each namespace needs its own. All of this outlasts the release, since the kubelet cannot mount a claim that
is being deleted, and so could not start the namespace's pods again.
*/}}
{{- $namespaces := include "deft.claims" . | fromJsonArray }}
{{- range $namespace := $namespaces }}
{{- range $folder, $path := $.Values.hostPaths }}
{{- $volume := printf "deft-%s-%s" $folder $namespace }}
{{- if eq (dig "status" "phase" "" (lookup "v1" "PersistentVolume" "" $volume)) "Released" }}
{{- fail (printf "the claims of %s were deleted, and their volumes cannot be bound again; run: kubectl delete pv -l deft/namespace=%s" $namespace $namespace) }}
{{- end }}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: {{ $volume }}
  labels: {{- include "deft.labels" $ | nindent 4 }}
    deft/namespace: {{ quote $namespace }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  hostPath: {path: {{ quote $path }}, type: DirectoryOrCreate}
  claimRef: {namespace: {{ quote $namespace }}, name: deft-{{ $folder }}}
  accessModes: [ReadWriteMany]
  capacity: {storage: "1"}  # One byte, to take nothing from a quota of storage. It limits nothing.
  persistentVolumeReclaimPolicy: Retain
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: deft-{{ $folder }}
  namespace: {{ quote $namespace }}
  labels: {{- include "deft.labels" $ | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  volumeName: {{ $volume }}
  storageClassName: ""
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: "1"}
{{- end }}
{{- end }}
{{- if $namespaces }}
---
# A pod that could write the library could run its code in every other pod that loads it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: deft-library-read-only
  labels: {{- include "deft.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    # A generic ephemeral volume's claim is named POD-VOLUME, but the kubelet refuses one that its pod does not own.
    - expression: >-
        object.spec.?volumes.orValue([]).all(volume,
          volume.?persistentVolumeClaim.claimName.orValue('') != 'deft-library'
          || volume.persistentVolumeClaim.?readOnly.orValue(false))
      message: "the claim deft-library is shared with other namespaces; give its volume readOnly: true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: deft-library-read-only
  labels: {{- include "deft.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  policyName: deft-library-read-only
  validationActions: [Deny]
{{- end }}
