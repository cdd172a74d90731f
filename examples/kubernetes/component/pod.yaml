apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        etc.deft/ld.so.preload: /opt/deft/lib/libdeft.so
    spec:
      containers:
        - name: deft-target
          env:
            - {name: DEFT_CONFIG, value: /opt/deft/deft.conf}  # The chart's settings, from the node.
            - {name: POD_NAME, value: null, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, value: null, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          volumeMounts:
            - {name: deft-library, mountPath: /opt/deft, readOnly: true}
            - {name: deft-tables, mountPath: /run/deft}
            - {name: deft-usage, mountPath: /var/lib/deft}
            - {name: deft-etc, mountPath: /etc/ld.so.preload, subPath: ld.so.preload, readOnly: true}
      volumes:
        - {name: deft-library, persistentVolumeClaim: {claimName: deft-library, readOnly: true}}
        - {name: deft-tables, persistentVolumeClaim: {claimName: deft-tables}}
        - {name: deft-usage, persistentVolumeClaim: {claimName: deft-usage}}
        - name: deft-etc
          downwardAPI:
            items:
              - {path: ld.so.preload, fieldRef: {fieldPath: "metadata.annotations['etc.deft/ld.so.preload']"}}
