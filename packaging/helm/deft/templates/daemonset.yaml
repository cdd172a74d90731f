{{- $own := .Values.daemonSet }}
{{- $runtimeClass := ternary "" $own.runtimeClassName $own.nri }}
{{- if eq $runtimeClass "auto" }}
{{- $runtimeClass = ternary "" "nvidia" (empty (lookup "node.k8s.io/v1" "RuntimeClass" "" "nvidia")) }}
{{- end }}
{{- $settings := include "deft.lines" (list .Values.settings "") }}
{{- range include "deft.linesByNamespace" . | fromJson }}
{{- $settings = print $settings . }}
{{- end }}
# On each GPU node: installs the library, makes the shared folders, and serves the metrics.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: deft
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "deft.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: deft}
  template:
    metadata:
      labels: {{- include "deft.labels" . | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: metrics
        {{- if $own.nri }}
        nvidia.cdi.k8s.io/container.metrics: management.nvidia.com/gpu=all
        {{- end }}
        {{- if not .Values.podMonitor.enabled }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ $own.port | quote }}
        {{- end }}
    spec:
      {{- with $runtimeClass }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- with $own.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector:
        {{- range $label, $value := $own.nodeSelector }}
        {{ quote $label }}: {{ quote $value }}
        {{- end }}
      tolerations: {{ toJson $own.tolerations }}
      automountServiceAccountToken: false
      hostPID: true  # To see the processes of other pods.
      securityContext: {runAsUser: 0, runAsGroup: 0}
      volumes:
        {{- range $name, $path := .Values.hostPaths }}
        - name: {{ $name }}
          hostPath: {path: {{ quote $path }}, type: DirectoryOrCreate}
        {{- end }}
      initContainers:
        - name: install
          image: {{ include "deft.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - sh
            - -c
            - | {{- .Files.Get "files/install.sh" | nindent 14 }}
          env:
            - {name: SETTINGS, value: {{ toJson $settings }}}
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            # To open to all users a table that a pod made before the folder was set up.
            capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER]}
          volumeMounts:
            - {name: library, mountPath: /node/opt/deft}
            - {name: tables, mountPath: /node/run/deft}
            - {name: usage, mountPath: /node/var/lib/deft}
      containers:
        - name: metrics
          image: {{ include "deft.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [deft, metrics, --listen, "{{ $own.address }}:{{ $own.port }}"]
          env:  # NVML for every GPU, and no CUDA.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          ports:
            - {name: metrics, containerPort: {{ $own.port }}}
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # A pod's name is read from its process's environment, whoever owns that.
            capabilities: {drop: [ALL], add: [SYS_PTRACE, DAC_READ_SEARCH]}
          volumeMounts:
            - {name: tables, mountPath: /run/deft}  # Writable, for `kubectl exec ... deft set`.
            - {name: usage, mountPath: /var/lib/deft, readOnly: true}
