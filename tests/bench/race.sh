#!/usr/bin/env bash
# Sets up the benchmark models and the newest peers, then runs race.py with the flags given.
# All of it goes into GRAFT_BENCH_DIR. PyTorch is needed only until the models exist.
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
install "$work/peers" onnx onnxruntime openvino
exec "$work/peers/bin/python" "$here/race.py" --models "$work/models" "$@"
