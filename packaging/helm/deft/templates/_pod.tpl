{{/* What a pod gets. examples/kubernetes/component/ has the same for Kustomize. */}}

{{- define "deft.mounts" -}}
- {name: deft-library, mountPath: /opt/deft, readOnly: true}
- {name: deft-tables, mountPath: /run/deft}
- {name: deft-usage, mountPath: /var/lib/deft}
- {name: deft-etc, mountPath: /etc/deft.conf, subPath: deft.conf, readOnly: true}
- {name: deft-etc, mountPath: /etc/ld.so.preload, subPath: ld.so.preload, readOnly: true}
{{- end }}

{{- define "deft.podVariables" -}}
- {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
- {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
{{- end }}

{{/* These come from the pod's own annotations, so they need nothing that a node or a namespace could lack. */}}
{{- define "deft.etcVolume" -}}
- name: deft-etc
  downwardAPI:
    items:
      - {path: deft.conf, fieldRef: {fieldPath: "metadata.annotations['etc.deft/deft.conf']"}}
      - {path: ld.so.preload, fieldRef: {fieldPath: "metadata.annotations['etc.deft/ld.so.preload']"}}
{{- end }}

{{/* On a node without Deft the folders are made empty, and the pod starts. */}}
{{- define "deft.hostVolumes" -}}
{{- range $folder, $path := .Values.hostPaths }}
- {name: deft-{{ $folder }}, hostPath: {path: {{ quote $path }}, type: DirectoryOrCreate}}
{{- end }}
{{- end }}

{{- define "deft.claimVolumes" -}}
- {name: deft-library, persistentVolumeClaim: {claimName: deft-library, readOnly: true}}
- {name: deft-tables, persistentVolumeClaim: {claimName: deft-tables}}
- {name: deft-usage, persistentVolumeClaim: {claimName: deft-usage}}
{{- end }}

{{/* One of the lists above in CEL. */}}
{{- define "deft.celList" -}}
{{- include "deft.cel" (fromYamlArray .) }}
{{- end }}

{{/* Like JSON, but CEL allows values of different types in one literal only if each is marked dyn. */}}
{{- define "deft.cel" -}}
{{- if kindIs "map" . -}}
dyn({ {{- range $key, $value := . }}{{ toJson $key }}: {{ include "deft.cel" $value }}, {{ end -}} })
{{- else if kindIs "slice" . -}}
dyn([ {{- range . }}{{ include "deft.cel" . }}, {{ end -}} ])
{{- else -}}
dyn({{ toJson . }})
{{- end }}
{{- end }}
