# Copies the results to the host, and gives them to whoever owns the checkout.
# Usage: deliver.sh RESULTS DESTINATION A_FILE_OF_THE_OWNER
set -eu

cp --remove-destination "$1"/* "$2"
chown -R --reference="$3" "$2"
echo "The banks serve until Ctrl-C. The scores are in $(basename "$2"), with the model report:"
echo "$(basename "$2")/report.html"
