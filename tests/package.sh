#!/usr/bin/env bash
# Install the last commit into an empty environment outside the checkout, first as a wheel and then
# from its git URL, and use it there.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$source" clone
cp -r clone/examples .
"${PYTHON:-python3}" -m venv env
export PATH="$work/env/bin:$PATH"
pip wheel --quiet --no-deps ./clone

for package in manylabel-*.whl "git+file://$source"; do
    pip install --quiet "$package"
    test -f env/lib/python*/site-packages/manylabel/py.typed
    manylabel train examples/tickets.csv -o tickets.model --effort quick >/dev/null
    manylabel predict tickets.model examples/next-week.csv | grep '^id,'
    manylabel evaluate tickets.model examples/held-out.csv --report report.html >/dev/null
    grep -q '<html' report.html
    status=0
    manylabel predict tickets.model examples/next-week.csv -o tags.xlsx 2>message || status=$?
    test "$status" = 2
    grep -F 'pip install ".[excel]"' message
    rm tickets.model report.html
    pip uninstall --quiet --yes manylabel
done
echo "The wheel and the git URL both install and run."
