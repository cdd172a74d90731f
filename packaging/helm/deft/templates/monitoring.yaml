{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: deft
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "deft.labelsWith" (list . .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: deft}
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        # In Deft's metrics these name the pod that uses the GPU, and never the exporter's.
        - {action: labeldrop, regex: pod|namespace|container}
        # Unlike the pod's address, the node's name outlasts an upgrade.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: deft
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "deft.labelsWith" (list . .Values.alerts.labels) | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: deft-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "deft.labelsWith" (list . .Values.dashboard.labels) | nindent 4 }}
data:
  deft.json: {{ .Files.Get "files/grafana-dashboard.json" | toJson }}
{{- end }}
