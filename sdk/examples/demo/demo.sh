#!/usr/bin/env bash
# usage: demo.sh GRAFT FOLDER, by way of `./dev demo`. It writes its artifact into FOLDER.
set -euo pipefail
graft=$1
out=$2
demo=$(dirname "${BASH_SOURCE[0]}")
mkdir -p "$out"

say() { printf '\n# %s\n' "$1"; }
show() { echo "\$ $*" && "$@"; }

# Prints the graph's ops in order, on one line.
show_ops() {
  echo "\$ $graft opt $*"
  "$graft" opt "$@" | sed -nE 's/^%.* = ([a-z_]+)\(.*/\1/p' | xargs | fold -sw 96
}

say "A small classifier of shapes. As imported, a batch norm follows each convolution."
show_ops "$demo/shapes.onnx" --opt-level 0

say "The passes fold each batch norm into its convolution's weights."
show_ops "$demo/shapes.onnx"

say "Compile it to native code."
show "$graft" compile "$demo/shapes.onnx" -o "$out/shapes.graft"

say "Classify a picture of a star."
show "$graft" run "$out/shapes.graft" --input "$demo/sample.png" --top 3 --labels "$demo/labels.txt"

say "Time it."
show "$graft" bench "$out/shapes.graft"
