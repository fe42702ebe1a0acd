# What north-bank's modeller runs once both nodes are serving.
# Usage: model.sh RESULTS
set -eu
cd "$1"

veilboost train train --with south-bank:train --model risk --trees 30 --learning-rate 0.25
veilboost predict risk test --with south-bank:test --reasons 3 --output scores.csv
veilboost report risk --test test --with south-bank:test --output report.html
veilboost audit >disclosures.txt
