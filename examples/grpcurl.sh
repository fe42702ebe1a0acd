#!/bin/sh
# Trains a model with grpcurl alone, which learns the calls from the node's reflection service.
# Usage: grpcurl.sh HOME HOST:PORT DATASET PARTNER PARTNER_DATASET MODEL
set -eu
keys=$1/keys address=$2 dataset=$3 partner=$4 theirs=$5 model=$6

call() {
    grpcurl -cacert "$keys/node.crt" -cert "$keys/operator.crt" -key "$keys/operator.key" \
        -authority veilboost -d "$2" "$address" "$1"
}

call grpc.health.v1.Health/Check '{}'
call veilboost.v1.Operator/GetStatus '{}'

submitted=$(call veilboost.v1.Queue/SubmitJob '{
    "kind": "train",
    "dataset": "'"$dataset"'",
    "partners": [{"name": "'"$partner"'", "dataset": "'"$theirs"'"}],
    "parameters": {"model": "'"$model"'", "options": {"trees": 5, "depth": 2}}
}')
job=$(printf '%s\n' "$submitted" | sed -n 's/^    "id": "\([0-9a-f]*\)",$/\1/p')

# A message for each change, until the job has ended.
call veilboost.v1.Operator/WatchJob '{"id": "'"$job"'"}'
call veilboost.v1.Operator/GetModel '{"name": "'"$model"'"}'
