{{- if .Values.injection.enabled }}
{{- $api := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
{{- if $.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy") }}
{{- $api = . }}
{{- end }}
{{- end }}
{{- if not $api }}
{{- fail "this cluster has no MutatingAdmissionPolicy; turn it on (Kubernetes 1.34 and 1.35), or set injection.enabled=false and use the Kustomize component. With helm template, add --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- end }}
{{- $priorities := dict }}
{{- range $class, $priority := .Values.priorityClasses }}
{{- $_ := set $priorities $class (toString $priority) }}
{{- end }}
# Adds Deft to the GPU containers of a new pod. It adds no container, so quotas count the pod as they did.
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: deft
  labels: {{- include "deft.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded  # A webhook may add a GPU container later.
  {{- include "deft.matchPods" . | nindent 2 }}
  variables:
    {{- include "deft.gpuContainers" . | nindent 4 }}

    - name: hasClaims
      expression: request.namespace in {{ include "deft.claims" . }}

    - name: mounts
      expression: {{ include "deft.mounts" . | include "deft.celList" | toJson }}

    - name: volumes
      expression: >-
        (variables.hasClaims
         ? {{ include "deft.claimVolumes" . | include "deft.celList" }}
         : {{ include "deft.hostVolumes" . | include "deft.celList" }})
        + {{ include "deft.etcVolume" . | include "deft.celList" }}

    - name: mayInject
      expression: >-
        variables.hasClaims || !(namespaceObject.metadata.?labels[?'pod-security.kubernetes.io/enforce'].orValue('')
          in ['baseline', 'restricted'])

    # Left out: a container that has Deft already, and one in which a mount point could not be made, since it would be
    # inside a read-only volume.
    - name: targets
      expression: >-
        !variables.mayInject ? [] : variables.gpuContainers.filter(c,
          !c.?volumeMounts.orValue([]).exists(own, [own.mountPath + (own.mountPath.endsWith('/') ? '' : '/')].exists(folder,
            folder.startsWith('/opt/deft/')
            || (own.?readOnly.orValue(false)
                && variables.mounts.exists(ours, ours.mountPath.startsWith(folder))))))
        .map(c, c.name)

    # /etc/ld.so.preload leaves LD_PRELOAD to the image, whose variables cannot be seen from here. These containers have
    # that file already, so they get the variable.
    - name: preloadByVariable
      expression: >-
        variables.gpuContainers.filter(c,
          variables.annotations[?'deft/preload'].orValue('').trim().lowerAscii() == 'variable'
          || c.?volumeMounts.orValue([]).exists(own, own.mountPath == '/etc/ld.so.preload'))
        .map(c, c.name)

    # The annotation deft/memory-limit is DEFT_MEMORY_LIMIT, and so on. The library checks names and values.
    - name: env
      expression: >-
        {{ include "deft.podVariables" . | include "deft.celList" }}
        + variables.annotations
          .filter(key, key.startsWith('deft/') && !(key in ['deft/inject', 'deft/containers', 'deft/preload']))
          .map(key, {'name': key.upperAscii().replace('/', '_').replace('-', '_'),
                     'value': string(variables.annotations[key])})
        + [object.spec.?priorityClassName.orValue('')]
          .filter(name, name in {{ toJson $priorities }} && !('deft/priority' in variables.annotations))
          .map(name, {'name': 'DEFT_PRIORITY', 'value': string({{ toJson $priorities }}[name])})

    - name: newAnnotations
      expression: >-
        {'etc.deft/ld.so.preload': '/opt/deft/lib/libdeft.so\n',
         'etc.deft/deft.conf': {{ include "deft.lines" (list .Values.settings "") | toJson }}
           + string({{ include "deft.linesByNamespace" . }}[?request.namespace].orValue(''))}

  # ApplyConfiguration would be shorter, but cannot add a volume's items, and refuses a pod that sets a variable twice.
  mutations:
    # A copy of an injected pod gets these afresh, since it may be in another namespace.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          size(variables.targets) == 0 && !('etc.deft/deft.conf' in variables.annotations) ? [] :
          [JSONPatch{op: 'add', path: '/metadata/annotations', value: variables.annotations}]
          + variables.newAnnotations.transformList(key, text,
            JSONPatch{op: 'add', path: '/metadata/annotations/' + jsonpatch.escapeKey(key), value: text})

    # The Cluster Autoscaler would otherwise keep a node for the sake of a pod with hostPath volumes.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          size(variables.targets) == 0 || variables.hasClaims ? [] :
          ['cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes'].map(key,
            JSONPatch{op: 'add', path: '/metadata/annotations/' + jsonpatch.escapeKey(key),
              value: variables.annotations[?key].optMap(own, own + ',').orValue('') + 'deft-library,deft-tables,deft-usage'})

    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          size(variables.targets) == 0 ? [] : [JSONPatch{op: 'add', path: '/spec/volumes', value:
            object.spec.?volumes.orValue([])
            + variables.volumes.filter(ours, !object.spec.?volumes.orValue([]).exists(own, own.name == ours.name))}]

    # A container's own variables and mounts win.
    {{- range $list := list "initContainers" "containers" }}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?{{ $list }}.orValue([]).transformList(index, c, c.name in variables.targets,
            JSONPatch{op: 'add', path: '/spec/{{ $list }}/' + string(index) + '/env', value:
              c.?env.orValue([])
              + variables.env.filter(ours, !c.?env.orValue([]).exists(own, own.name == ours.name))
              + (!(c.name in variables.preloadByVariable) ? [] : [{
                  'name': 'LD_PRELOAD', 'value': '/opt/deft/lib/libdeft.so'
                    + (c.?env.orValue([]).exists(own, own.name == 'LD_PRELOAD') ? ':$(LD_PRELOAD)' : '')}])})
          + object.spec.?{{ $list }}.orValue([]).transformList(index, c, c.name in variables.targets,
            JSONPatch{op: 'add', path: '/spec/{{ $list }}/' + string(index) + '/volumeMounts', value:
              c.?volumeMounts.orValue([]) + variables.mounts.filter(ours,
                !c.?volumeMounts.orValue([]).exists(own, own.mountPath == ours.mountPath)
                && !(ours.mountPath == '/etc/ld.so.preload' && c.name in variables.preloadByVariable))})
    {{- end }}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: deft
  labels: {{- include "deft.labels" . | nindent 4 }}
spec:
  policyName: deft
---
# A pod that could not get Deft is admitted, and whoever creates it is told.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: deft-not-injected
  labels: {{- include "deft.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  {{- include "deft.matchPods" . | nindent 2 }}
  variables:
    {{- include "deft.gpuContainers" . | nindent 4 }}
    - name: missed
      expression: >-
        variables.gpuContainers
        .filter(c, !c.?volumeMounts.orValue([]).exists(own, own.mountPath.startsWith('/opt/deft')))
        .map(c, string(c.name))
    - name: lacksClaims
      expression: >-
        !(request.namespace in {{ include "deft.claims" . }})
        && namespaceObject.metadata.labels.exists(key, key == 'pod-security.kubernetes.io/enforce'
          && namespaceObject.metadata.labels[key] != 'privileged')
  validations:
    - expression: size(variables.missed) == 0
      messageExpression: >-
        'the container ' + variables.missed[0] + ' runs without Deft; ' + (variables.lacksClaims
        ? 'its namespace forbids hostPath, so add that to the value "claims" and run helm upgrade'
        : 'see that it has no read-only volume at /etc, /opt, /run, /var or /var/lib, and that the feature gate '
          + 'MutatingAdmissionPolicy is on')
    - expression: >-
        !('deft/containers' in variables.annotations) || variables.annotations['deft/containers'].split(',')
        .all(name, name.trim() == '' || variables.gpuContainers.exists(c, c.name == name.trim()))
      message: the annotation deft/containers names a container that this pod does not have
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: deft-not-injected
  labels: {{- include "deft.labels" . | nindent 4 }}
spec:
  policyName: deft-not-injected
  validationActions: [Warn]
{{- end }}
