# shellcheck shell=bash
# The environment of every stage. Load your cluster's modules here. The recipe needs no Kaldi.
export PYTHONUTF8=1
export NCCL_DEBUG=${NCCL_DEBUG:-WARN}
