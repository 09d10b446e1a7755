#!/usr/bin/env bash
# Installs this checkout into a private environment, once a job. The job's PATH and Python stay as they are.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
venv="$RUNNER_TEMP/stopline-venv-$(cksum <<<"$checkout" | cut -d' ' -f1)"

find_python() {
  local candidate
  for candidate in python3 python3.{11..19} "${RUNNER_TOOL_CACHE-}"/Python/3.*/*/bin/python; do
    if "$candidate" -I -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "::error title=stopline::This runner has no Python 3.11 or later with its venv module." \
    "Install one in an earlier step, with actions/setup-python for example." >&2
  return 1
}

if [[ ! -e $venv/.installed ]]; then
  python=$(find_python)
  if ! mkdir -p "$venv" || [[ ! -w $venv ]]; then
    echo "::error title=stopline::stopline cannot be installed, because RUNNER_TEMP cannot be written." >&2
    exit 1
  fi
  "$python" -I -m venv --clear "$venv"
  # The job's choice of index still applies; its choice of what to install, and where, does not.
  unset PIP_CONSTRAINT PIP_PREFIX PIP_REQUIRE_HASHES PIP_ROOT PIP_TARGET PIP_USER PYTHONHOME PYTHONPATH
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
    --constraint "$checkout/constraints.txt" "$checkout"
  touch "$venv/.installed"
fi
printf '%s\n' "venv=$venv" "pid-file=$venv/$$-$RANDOM.pid" >>"$GITHUB_OUTPUT"
