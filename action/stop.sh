#!/usr/bin/env bash
# Cancels a stopline that has outlived its step, and waits until it has stopped the agent and saved its files.
set -uo pipefail

[[ -f ${STOPLINE_INPUT_PID_FILE-} ]] || exit 0
pid=$(<"$STOPLINE_INPUT_PID_FILE")

# The pid may be another program's by now. Where there is no /proc, there are no container jobs either.
still_runs() {
  grep -qaF "${STOPLINE_INPUT_PID_FILE%/*}/bin/stopline" "/proc/$pid/cmdline" 2>/dev/null
}

still_runs || exit 0
kill -TERM "$pid"
for _ in {1..150}; do
  still_runs || exit 0
  sleep 0.1
done
kill -KILL "$pid" || true
