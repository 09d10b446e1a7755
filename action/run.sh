#!/usr/bin/env bash
# Turns the Action's inputs into one `stopline run`, and becomes it. It keeps to bash 3.2, which macOS has.
set -euo pipefail

# Every name here is prefixed, so that none hides a variable of the job's that the command refers to.
stopline_refuse() {
  echo "::error title=stopline::$1"
  exit 2
}

stopline_option() {
  [[ -z $2 ]] || stopline_arguments+=("--$1=$2")
}

stopline_option_on_each_line() {
  local rest=${2//$'\r'/}$'\n' line
  while [[ -n $rest ]]; do
    line=${rest%%$'\n'*} rest=${rest#*$'\n'}
    [[ -z ${line//[[:space:]]/} ]] || stopline_option "$1" "$line"
  done
}

stopline_switch() {
  case $2 in
    [Tt][Rr][Uu][Ee]) stopline_arguments+=("--$1") ;;
    [Ff][Aa][Ll][Ss][Ee] | "") ;;
    *) stopline_refuse "The input $1 must be true or false." ;;
  esac
}

# -I keeps the job's PYTHONPATH and PYTHONHOME from stopline, and leaves them set for the agent.
stopline_arguments=("$STOPLINE_INPUT_VENV/bin/python" -I "$STOPLINE_INPUT_VENV/bin/stopline" run)
stopline_option opencode "${STOPLINE_INPUT_OPENCODE-}"
stopline_option model "${STOPLINE_INPUT_MODEL-}"
stopline_option agent "${STOPLINE_INPUT_AGENT-}"
stopline_option attempts "${STOPLINE_INPUT_ATTEMPTS-}"
stopline_option inactivity "${STOPLINE_INPUT_INACTIVITY-}"
stopline_option deadline "${STOPLINE_INPUT_DEADLINE-}"
stopline_option patience "${STOPLINE_INPUT_PATIENCE-}"
stopline_option stall "${STOPLINE_INPUT_STALL-}"
stopline_option tool-timeout "${STOPLINE_INPUT_TOOL_TIMEOUT-}"
stopline_option verify "${STOPLINE_INPUT_VERIFY-}"
stopline_option state "${STOPLINE_INPUT_STATE-}"
stopline_option_on_each_line fallback-env "${STOPLINE_INPUT_FALLBACK_ENV-}"
stopline_option_on_each_line fallback-model "${STOPLINE_INPUT_FALLBACK_MODEL-}"
stopline_option_on_each_line fallback-command "${STOPLINE_INPUT_FALLBACK_COMMAND-}"
stopline_option max-tokens "${STOPLINE_INPUT_MAX_TOKENS-}"
stopline_option result "${STOPLINE_INPUT_RESULT-}"
stopline_option report-to "${STOPLINE_INPUT_REPORT_TO-}"
stopline_switch restart-on-overflow "${STOPLINE_INPUT_RESTART_ON_OVERFLOW-}"
stopline_switch quiet "${STOPLINE_INPUT_QUIET-}"
stopline_switch tap "${STOPLINE_INPUT_TAP-}"

stopline_command=${STOPLINE_INPUT_COMMAND-}
stopline_command=${stopline_command#"${stopline_command%%[![:space:]]*}"} # without leading blank lines
stopline_command=${stopline_command//$'\r\n'/$'\n'}

if [[ -n ${STOPLINE_INPUT_OPENCODE-} ]]; then
  stopline_option prompt-file -
elif [[ -z $stopline_command ]]; then
  stopline_refuse "Give the input command, or opencode with model and prompt."
fi

if [[ -n $stopline_command ]]; then
  # Run through `bash -c`, the command would hide its agent from stopline, so it is only expanded into words.
  # An array admits no operator, and the list of a `for` no second line.
  stopline_words="stopline_arguments+=(-- $stopline_command"$'\n)'
  "$BASH" -n -c "for _ in $stopline_command"$'\n'"do $stopline_words; done" 2>/dev/null ||
    stopline_refuse "The input command must be one command: close its quotes, end a continued line with \\, and put pipes, && and redirections in a script."
  eval "$stopline_words"
fi

# $1 is the step's own script, whose last line holds the prompt. The dot keeps the prompt's last line ends.
stopline_prompt=$("$STOPLINE_INPUT_VENV/bin/python" -I -S -c '
import json, sys
line = open(sys.argv[1], "rb").read().rstrip().rpartition(b"\n")[2]
sys.stdout.buffer.write((json.loads(line.lstrip(b"# ")) or "").encode(errors="replace") + b".")
' "$1")
stopline_prompt=${stopline_prompt%.}
{ echo $$ >"${STOPLINE_INPUT_PID_FILE-}"; } 2>/dev/null || true
[[ -z ${STOPLINE_INPUT_REPORT_TOKEN-} ]] || export STOPLINE_REPORT_TOKEN=$STOPLINE_INPUT_REPORT_TOKEN
unset "${!STOPLINE_INPUT_@}"

# With both streams in one pipe, the runner reads stopline's guard and the agent's text in their true order.
[[ -z $stopline_prompt ]] || exec "${stopline_arguments[@]}" 2>&1 < <(printf '%s\n' "$stopline_prompt")
exec "${stopline_arguments[@]}" 2>&1 </dev/null
