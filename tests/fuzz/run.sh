#!/usr/bin/env bash
# usage: run.sh [SECONDS [NAME...]], by way of `./dev fuzz`.
# Corpora grow from run to run in build-fuzz/corpus, and findings go to build-fuzz/findings.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

seconds=${1:-60}
names=("${@:2}")
((${#names[@]})) || mapfile -t names < <(basename -s .cpp tests/fuzz/*.cpp)

cmake --preset fuzz --log-level=WARNING >/dev/null
mkdir -p build-fuzz/findings
for name in "${names[@]}"; do
  cmake --build build-fuzz --target "fuzz-$name"
  build/venv/bin/python tests/fuzz/make_seeds.py "$name" "build-fuzz/corpus/$name"
  "build-fuzz/bin/fuzz-$name" "build-fuzz/corpus/$name" -max_total_time="$seconds" -timeout=25 \
    -artifact_prefix="build-fuzz/findings/$name-" -print_final_stats=1 -verbosity=0
done
