#!/usr/bin/env bash
# Runs the tests that need an NVIDIA GPU: scripts/test_gpu.sh [conformance] [python] [placement] [memcheck]
#
# It builds and downloads nothing. PYTHON names an interpreter that has Roost installed; without it, python3 uses
# the files that `cmake --install BUILD --prefix python` leaves. ROOST_TESTS names the C++ test program.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

if [ -z "${PYTHON:-}" ]; then
  PYTHON=python3
  export PYTHONPATH="$PWD/python${PYTHONPATH:+:$PYTHONPATH}"
  export LD_LIBRARY_PATH="$PWD/python/roost/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
fi
ROOST_TESTS=$(realpath "${ROOST_TESTS:-build-dev/tests/cpp/roost_tests}") || exit
export PYTHONUNBUFFERED=1

# GoogleTest reports success when a filter selects nothing.
tests=$("$ROOST_TESTS" --gtest_list_tests --gtest_filter='*/cuda*') || exit
if [[ $tests != */cuda* ]]; then
  echo "These tests need a CUDA device, but Roost found none." >&2
  exit 1
fi

run_conformance() { "$ROOST_TESTS" --gtest_brief=1 --gtest_filter='*/cuda*'; }

run_python() { "$PYTHON" -m pytest tests/python --device cuda -m "not real_weights" -q; }

# Real kernels run as cuda:4, under a driver that refuses whatever is used on the wrong device.
run_placement() {
  "${ROOST_TESTS%/*}/roost_stand_in_tests" --gtest_brief=1 &&
    ROOST_CUDA_DRIVER="${ROOST_TESTS%/*}/libcuda_stand_in.so" "$PYTHON" -m pytest tests/python --device cuda:4 -q \
      -k "test_placement or exact_across_a_fallback or with_its_embedding_in_pytorch"
}

# The sanitizer is slow, so it gets the tests with ragged edges, stray indices and every kind of kernel.
run_memcheck() {
  local filter
  filter=$(printf '*.%s*/cuda0:' AttentionLengths AttentionMasks Convolutions Dynamic Gathers IndexOutOfRange \
    ProductsWithEpilogues ProductsWithWeights RowsOfAnyLength SizesThatAreSometimesZero)
  PATH="$PATH:${CUDA_HOME:-/usr/local/cuda}/bin" compute-sanitizer --tool memcheck --error-exitcode 1 \
    "$ROOST_TESTS" --gtest_brief=1 --gtest_filter="$filter"
}

[ $# -gt 0 ] || set -- conformance python placement memcheck
failed=()
for stage in "$@"; do
  echo "== $stage"
  case $stage in
    conformance | python | placement | memcheck) "run_$stage" || failed+=("$stage") ;;
    *) echo "Expected conformance, python, placement or memcheck, found '$stage'." >&2 && exit 2 ;;
  esac
done
if [ ${#failed[@]} -gt 0 ]; then
  echo "Failed: ${failed[*]}" >&2
  exit 1
fi
