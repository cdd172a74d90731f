{{- define "deft.labels" -}}
app.kubernetes.io/name: deft
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes a list of the chart's context and more labels. */}}
{{- define "deft.labelsWith" -}}
{{ include "deft.labels" (index . 0) }}
{{- range $label, $value := index . 1 }}
{{ quote $label }}: {{ quote $value }}
{{- end }}
{{- end }}

{{- define "deft.image" -}}
{{- $repository := required "set image.repository to where you have pushed Deft's image" .Values.image.repository }}
{{- if regexMatch ":[^/]*$" $repository }}
{{- fail "image.repository must not have a tag; the tag is the chart's version, or image.tag" }}
{{- end }}
{{- if eq .Values.image.tag "latest" }}
{{- fail "with image.tag=latest, helm upgrade would leave the old library on the nodes; tag the image with its version" }}
{{- end }}
{{- $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Lines of deft.conf. Takes a list of the settings and what follows each name. */}}
{{- define "deft.lines" -}}
{{- $scope := index . 1 }}
{{- range $name, $value := index . 0 }}
{{- if not (kindIs "invalid" $value) }}
{{- printf "%s%s=%v\n" $name $scope $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* Each namespace's own lines, as a JSON object. */}}
{{- define "deft.linesByNamespace" -}}
{{- $lines := dict }}
{{- range $namespace, $settings := .Values.namespaces }}
{{- $_ := set $lines $namespace (include "deft.lines" (list $settings (print ".namespace." $namespace))) }}
{{- end }}
{{- toJson $lines }}
{{- end }}

{{/* The namespaces that get claims, as a JSON list. */}}
{{- define "deft.claims" -}}
{{- $names := .Values.claims | default list }}
{{- range (lookup "v1" "Namespace" "" "").items }}
{{- $labels := .metadata.labels | default dict }}
{{- $optedIn := has (get $labels "deft/inject") (include "deft.yes" . | fromJsonArray) }}
{{- $level := get $labels "pod-security.kubernetes.io/enforce" }}
{{- if and $optedIn (has $level (list "baseline" "restricted")) (not .metadata.deletionTimestamp) }}
{{- $names = append $names .metadata.name }}
{{- end }}
{{- end }}
{{- $names | uniq | sortAlpha | toJson }}
{{- end }}

{{- define "deft.yes" }}["true", "True", "yes", "on", "enabled", "1"]{{ end }}
{{- define "deft.no" }}["false", "no", "off", "disabled", "0"]{{ end }}

{{/* The pods that may get Deft, for the spec of an admission policy. */}}
{{- define "deft.matchPods" -}}
matchConstraints:
  namespaceSelector:
    matchExpressions:
      - {key: deft/inject, operator: In, values: {{ include "deft.yes" . }}}
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
matchConditions:
  - name: not-opted-out
    expression: >-
      ![object.metadata.?labels[?'deft/inject'], object.metadata.?annotations[?'deft/inject']]
      .exists(word, word.orValue('').trim().lowerAscii() in {{ include "deft.no" . }})
{{- end }}

{{/* The variables with which such a policy finds the containers that should have Deft. */}}
{{- define "deft.gpuContainers" -}}
- name: annotations
  expression: object.metadata.?annotations.orValue({})
- name: gpuContainers
  expression: >-
    (object.spec.containers + object.spec.?initContainers.orValue([])).filter(c,
      'deft/containers' in variables.annotations
      ? variables.annotations['deft/containers'].split(',').exists(name, name.trim() == c.name)
      : c.?resources.?limits.orValue({}).exists(name,
          name.matches({{ toJson .Values.injection.gpuResources }}) && dyn(c.resources).limits[name] != '0'))
{{- end }}
