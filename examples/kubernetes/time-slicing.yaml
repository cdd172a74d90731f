# Lets eight pods share each GPU. Give its name to the NVIDIA device plugin's chart: --set config.name=time-slicing
apiVersion: v1
kind: ConfigMap
metadata:
  name: time-slicing
  namespace: nvidia-device-plugin
data:
  config: |
    version: v1
    sharing:
      timeSlicing:
        failRequestsGreaterThanOne: true
        resources:
          - name: nvidia.com/gpu
            replicas: 8
