#!/usr/bin/env bash
# Sets up the benchmark models and the newest peers, then runs race.py with the flags given.
# A target other than cpu runs gpu_race.py instead, where PyTorch can use a GPU.
# All of it goes into GRAFT_BENCH_DIR. Without a GPU, PyTorch is needed only until the models exist.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
work=${GRAFT_BENCH_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/graft-bench}

install() {
  [[ -x $1/bin/pip ]] || python3 -m venv "$1"
  "$1/bin/pip" install -q --disable-pip-version-check --upgrade "${@:2}"
}

if [[ ! -d $work/models ]]; then
  echo "Exporting the models to $work/models; this downloads PyTorch once." >&2
  install "$work/export" -r "$here/export-requirements.txt"
  "$work/export/bin/python" "$here/export_models.py" "$work/models.partial"
  mv "$work/models.partial" "$work/models"
  rm -rf "$work/export"
fi

target=cpu
if [[ " $* " =~ \ --target[\ =]([^\ ]+) ]]; then target=${BASH_REMATCH[1]}; fi
if [[ $target != cpu && (-e /dev/nvidiactl || -e /dev/kfd) ]]; then
  install "$work/gpu-peers" -r "$here/export-requirements.txt" onnxruntime
  python=$work/gpu-peers/bin/python
  if "$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then
    exec "$python" "$here/gpu_race.py" --models "$work/models" "$@"
  fi
  echo "PyTorch cannot use the GPU, so the peers run on the processor." >&2
fi
install "$work/peers" onnx onnxruntime openvino
exec "$work/peers/bin/python" "$here/race.py" --models "$work/models" "$@"
