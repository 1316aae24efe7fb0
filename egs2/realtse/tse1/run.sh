#!/usr/bin/env bash
# Checks the options, finds a Python, and hands over to the package.
set -euo pipefail

help=$(
    cat <<'HELP'
Usage: ./run.sh [--option value]...

Trains and scores a target speaker extractor on the corpora named in db.sh, or on a demo corpus if none is.
A stage that is run again reuses what is finished. The options are named as in ESPnet's enh.sh, but the
stages differ: training is stage 4 here, and stage 6 there.

  1 prepare the corpora    4 train      7 verify the latency, audit the metrics
  2 clean the targets      5 extract    8 export ONNX, pack for the model zoo
  3 freeze the pairs       6 score      9 upload, only with --hf_repo

Stages
  --stage N                first stage (1)
  --stop_stage N           last stage (9)
  --skip_data_prep BOOL    skip stages 1 to 3 (false)
  --skip_train BOOL        skip stages 2 and 4 (false)
  --skip_eval BOOL         skip stages 5 to 7 (false)
  --skip_packing BOOL      skip stage 8 (false)
  --skip_upload_hf BOOL    skip stage 9 (false)
  --dry_run BOOL           only check the config and build its model (false)
Computing
  --ngpu N                 GPUs on each node, in training (0)
  --num_nodes N            nodes in training; without Slurm in cmd.sh, CPU ranks on this machine (1)
  --nj N                   parallel jobs in stages 2, 5 and 6 (1)
  --inference_nj N         parallel jobs in stage 5, if not --nj
  --gpu_inference BOOL     extract on a GPU (false)
  --python COMMAND         a Python that has the package; by default .venv, made on first use
Data
  --local_data_opts WORDS  variables of db.sh for this run, as in "LIBRISPEECH=/corpora/LibriSpeech"
  --train_set NAME         training split in the data folder (train)
  --valid_set NAME         validation split (dev)
  --test_sets WORDS        names, pair directories or REAL-T roots; by default all that stages 1 and 3 give
  --fs RATE                sample rate; no other is possible (16k)
  --datadir FOLDER         for the data directories (data)
  --dumpdir FOLDER         for cleaned audio and frozen pairs (dump)
  --expdir FOLDER          for the experiments (exp)
Experiment
  --enh_config FILE        by default conf/tuning/train_demo.yaml on the demo corpus; on real corpora
                           conf/tuning/train_small.yaml without a GPU, and conf/train.yaml with one
  --enh_args WORDS         changes to the config, as in "--batch_size 8 --optim_conf lr=1e-4"
  --enh_tag NAME           the experiment's name; by default from the config and --enh_args
  --enh_exp FOLDER         the experiment's folder, if not <expdir>/<tag>
  --inference_model FILE   the weights to use, in that folder or its last phase's (model.pth)
  --download_model MODEL   score this pack, folder or Hub name instead of training
  --judges JUDGES          official, portable or a YAML file, if not the config's
  --hf_repo NAME           the Hub repository to upload to, as in user/model
  --hf_license NAME        the licence of the uploaded model, as in cc-by-4.0
HELP
)

fail() {
    echo "run.sh: $1" >&2
    exit 2
}

options=()
while [ $# -gt 0 ]; do
    case $1 in
        -h | --help) echo "${help}" && exit ;;
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
    esac
    name=${1#--}
    name=${name//-/_}
    kind=$(awk -v option="--${name}" '/^  --/ && $1 == option { print $2 }' <<<"${help}")
    [[ $1 == --* && -n ${kind} ]] || fail "unknown option $1; see ./run.sh --help"
    [ $# -ge 2 ] || fail "$1 needs a value"
    [[ ${kind} != N || $2 =~ ^[0-9]+$ ]] || fail "$1 takes a whole number, not '$2'"
    [[ ${kind} != BOOL || $2 =~ ^(true|false)$ ]] || fail "$1 takes true or false, not '$2'"
    [ "${name}" != python ] || python_command=$2
    options+=("--${name}=$2")
    shift 2
done

# The repository's root has links to some of the recipe's files; the others lie beside this script itself.
here=$(dirname "$0")
recipe=$(dirname "$(readlink -f "$0")")
set -a +u
for file in "${here}/path.sh" "${here}/db.sh" "${recipe}/cmd.sh"; do
    settings=$(<"${file}")
    settings=${settings#$'\xef\xbb\xbf'} # a byte-order mark and carriage returns, from editing on Windows
    settings=${settings//$'\r\n'/$'\n'}
    eval "${settings//$'\r'/$'\n'}"
done
set +a -u
export REALTSE_CONF=${here}/conf

if [ -n "${python_command:-}" ]; then
    read -ra python <<<"${python_command}"
    command -v "${python[0]}" >/dev/null || fail "--python: ${python[0]} is not a program"
else
    python=("$("${here}/local/venv.sh")")
fi
exec "${python[@]}" -m espnet2_realtse.cli.recipe ${options[@]+"${options[@]}"}
