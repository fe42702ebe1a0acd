# One bank of the demo: makes its node, swaps cards, registers its own files, and serves.
# Usage: bank.sh ROLE NAME PARTNER LISTEN ADVERTISE CARDS
set -eu
role=$1 name=$2 partner=$3 listen=$4 advertise=$5 cards=$6

[ -f "$VEILBOOST_HOME/node.toml" ] ||
    veilboost init "$role" --name "$name" --listen "$listen" --advertise "$advertise"
cp "$VEILBOOST_HOME/card.json" "$cards/$name.draft"
mv "$cards/$name.draft" "$cards/$name.json"
until [ -f "$cards/$partner.json" ]; do sleep 0.2; done
veilboost trust "$cards/$partner.json"

python - "$name" "$partner" <<'PYTHON'
import os
import sys
import tempfile
from pathlib import Path

from veilboost import Client
from veilboost.demo_data import ID, LABEL, write_banks

name, partner = sys.argv[1:]
with Client(os.environ["VEILBOOST_HOME"]) as node, tempfile.TemporaryDirectory() as folder:
    is_initiator = node.home.settings.role == "initiator"
    options = {"label": LABEL} if is_initiator else {"allow": partner}
    present = [dataset.name for dataset in node.datasets()]
    for part, files in write_banks(Path(folder), ("first", "second")).items():
        if part not in present:
            node.add_dataset(part, files[0 if is_initiator else 1], id=ID, **options)
PYTHON

exec veilboost serve
