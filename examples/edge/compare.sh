#!/usr/bin/env bash
# Measures what Deft gains on an edge box: a camera pipeline, a voice model and re-training on one GPU.
# Usage: examples/edge/compare.sh [OPTION_OF_DEFT_COMPARE...]      needs PyTorch and torchvision, in $PYTHON or python3
set -euo pipefail

here=$(dirname "$0")
PATH=${BUILD_DIR:-$here/../../build}:$PATH
python=$(printf '%q %q' "${PYTHON:-python3}" "$here")

# The deadlines are factors of the latency alone, so that they suit any GPU. Times such as 33ms work too.
exec deft compare \
    --urgent "$python/camera.py" --slo 1.5x \
    --urgent "$python/voice.py" --slo 3x \
    --background "$python/retrain.py" \
    "$@"
