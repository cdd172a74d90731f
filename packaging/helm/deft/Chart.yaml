apiVersion: v2
name: deft
description: Priorities and shares for pods on a time-sliced NVIDIA GPU
# Both are the version in CMakeLists.txt.
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"  # For ValidatingAdmissionPolicy.
