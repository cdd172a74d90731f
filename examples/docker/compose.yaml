# An urgent and a background service on one GPU, in stock images. Run `sudo deft setup` once, for /run/deft. Then:
#
#   docker compose --profile pytorch up
#   ENGINES=/folder/with/engines docker compose --profile tensorrt up     # has urgent.plan and background.plan

x-library: &library
  type: bind
  source: ${LIBDEFT:-/usr/local/lib/libdeft.so}
  target: /opt/deft/libdeft.so
  read_only: true
  bind: {create_host_path: false}

x-table: &table
  type: bind
  source: /run/deft
  target: /run/deft
  bind: {create_host_path: false}

# Names the library. LD_PRELOAD would replace the image's own.
x-preload: &preload
  type: bind
  source: ./ld.so.preload
  target: /etc/ld.so.preload
  read_only: true
  bind: {create_host_path: false}

x-gpu: &gpu
  resources:
    reservations:
      devices:
        - {driver: nvidia, device_ids: ["0"], capabilities: [gpu]}

x-pytorch: &pytorch
  profiles: [pytorch]
  image: pytorch/pytorch:2.11.0-cuda13.0-cudnn9-runtime
  deploy: *gpu
  volumes: [*library, *preload, *table, "..:/examples:ro"]

x-tensorrt: &tensorrt
  profiles: [tensorrt]
  image: nvcr.io/nvidia/tensorrt:25.11-py3
  deploy: *gpu
  volumes: [*library, *preload, *table, "${ENGINES:-.}:/engines:ro"]

services:
  pytorch-urgent:
    <<: *pytorch
    command: python /examples/urgent.py
    environment: {DEFT_PRIORITY: high}

  pytorch-background:
    <<: *pytorch
    command: python /examples/background.py
    environment: {DEFT_PRIORITY: low}

  tensorrt-urgent:
    <<: *tensorrt
    command: trtexec --loadEngine=/engines/urgent.plan --useCudaGraph --idleTime=10 --duration=30
    environment: {DEFT_PRIORITY: high}

  tensorrt-background:
    <<: *tensorrt
    command: trtexec --loadEngine=/engines/background.plan --useCudaGraph --duration=60
    environment: {DEFT_PRIORITY: low}
