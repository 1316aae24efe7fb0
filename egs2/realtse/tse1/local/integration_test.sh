#!/usr/bin/env bash
# Take tiny extractors through stages 1 to 8 on the demo corpus, in a temporary copy of the recipe, as ESPnet's
# CI does with mini_an4. Usage: local/integration_test.sh [swiftnet | usef_tfgridnet | bsrnn]...
# The package and coverage must be on PATH; or name a Python, as in python=/usr/bin/python3.
set -euo pipefail

python=${python:-coverage run --append --source=espnet2_realtse}
[ $# -gt 0 ] || set -- swiftnet usef_tfgridnet bsrnn

export COVERAGE_FILE=${COVERAGE_FILE:-${PWD}/.coverage}
recipe=$(cd -P "$(dirname "$0")" && cd .. && pwd)
copy=$(mktemp -d)
trap 'rm -rf "${copy}"' EXIT
cp -R "${recipe}"/{run.sh,path.sh,cmd.sh,conf,local} "${copy}"
cd "${copy}"
: >db.sh
echo "{recognizer: null, activity: null, similarity: null}" >judges.yaml # DNSMOS alone needs no download

tiny="--max_epoch 1 --num_iters_per_epoch 2 --batch_size 2 --valid_pairs 2 --test_pairs 2"
for extractor in "$@"; do
    case ${extractor} in
        swiftnet) sizes="{channels: 8, hidden: 4, passes: 1, sru_layers: 1, heads: 1}" ;;
        usef_tfgridnet) sizes="{window: 512, hop: 256, channels: 4, units: 4, blocks: 1}" ;;
        bsrnn) sizes="{hop: 256, bands: [[2, 2000]], channels: 4, blocks: 1, conditioner: {encoder: {architecture: small}}}" ;;
        *) echo "$0: no extractor is named ${extractor}" >&2 && exit 2 ;;
    esac
    echo "==== ${extractor} ===="
    ./run.sh --ngpu 0 --stage 1 --stop_stage 8 --python "${python}" --judges judges.yaml \
        --enh_tag "${extractor}" --enh_args "--extractor ${extractor} --extractor_conf '${sizes}' ${tiny}"
    ls "exp/${extractor}"/{RESULTS.md,scores.json,report.html,audit.json,model.zip,onnx/step.onnx}
    [ "${extractor}" != swiftnet ] || grep lookahead_ms "exp/${extractor}/latency.json"
done
