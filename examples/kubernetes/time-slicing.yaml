# Has NVIDIA's device plugin give each GPU to eight pods. It goes in the namespace of the GPU Operator.
apiVersion: v1
kind: ConfigMap
metadata:
  name: time-slicing
data:
  any: |
    version: v1
    sharing:
      timeSlicing:
        failRequestsGreaterThanOne: true
        resources:
          - name: nvidia.com/gpu
            replicas: 8
