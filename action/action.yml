name: stopline
description: Run a coding agent, finish its job if that can be done, end it at once if not, and show what it did.
branding:
  icon: octagon
  color: red

inputs:
  command:
    description: >-
      The agent's command, such as `claude -p "$TASK"`. It is one command: quotes, variables, `$(…)` and
      `\` at a line's end work as in bash; pipes, `&&` and redirections do not.
  prompt:
    description: Text for the command's stdin, or the prompt for an OpenCode server. No shell reads it.
  opencode:
    description: The URL of a running OpenCode server, in place of `command`. It needs `model` and `prompt`.
  model:
    description: PROVIDER/MODEL, for an OpenCode server.
  agent:
    description: The agent behind a wrapper script, such as `claude`, or `text` for none.
  attempts:
    description: A hard limit on the number of attempts.
  inactivity:
    description: A hard limit on the time without progress, such as `15m`.
  deadline:
    description: How long the whole run may take, such as `1h`.
  patience:
    description: How long to wait for a failing provider without progress, such as `6h`.
  stall:
    description: Stop and resume an agent that makes no progress for this long.
  tool-timeout:
    description: Stop a tool that takes longer than this, and resume the agent.
  verify:
    description: A command that checks the finished work, such as `make test`. No shell runs it.
  state:
    description: A folder that keeps the session, so that a later job with the same command and prompt goes on.
  fallback-env:
    description: VAR=OTHER_VAR, to go on with the value of another variable, such as a second key. One on each line.
  fallback-model:
    description: A model to go on with. One on each line.
  fallback-command:
    description: Another agent's command to hand the job to, such as `codex exec`. One on each line.
  max-tokens:
    description: The most input and output tokens that the run may use.
  quiet:
    description: Leave only stopline's own lines, and the answer, in the log.
  restart-on-overflow:
    description: On an OpenCode server, start once more in a fresh session if compaction fails.
    default: "false"
  tap:
    description: Watch the agent's provider traffic too, to learn what the agent does not tell.
    default: "false"
  result:
    description: Where to write the run's record. By default, a new file in the runner's temporary folder.
  report-to:
    description: The URL of a stopline gateway that should get the run's record.
  report-token:
    description: That gateway's token. By default, the job's STOPLINE_REPORT_TOKEN.
  working-directory:
    description: Where the command runs.
    default: .

outputs:
  state:
    description: succeeded, failed or cancelled.
    value: ${{ steps.run.outputs.state }}
  label:
    description: Why the run failed, such as `provider-quota-exceeded`. Empty after a success.
    value: ${{ steps.run.outputs.label }}
  kind:
    description: What went wrong at the provider, such as `overloaded`. Empty if the cause lies elsewhere.
    value: ${{ steps.run.outputs.kind }}
  retryable:
    description: "`true` if the same request could succeed within minutes."
    value: ${{ steps.run.outputs.retryable }}
  retry-after:
    description: The wait that the provider asked for, in whole seconds. Empty if it named none.
    value: ${{ steps.run.outputs.retry-after }}
  resets-at:
    description: When the provider's limit ends, such as `2030-01-01T07:30:00Z`. Empty if it named no time.
    value: ${{ steps.run.outputs.resets-at }}
  session:
    description: The id of the agent's session. Empty if it has none.
    value: ${{ steps.run.outputs.session }}
  attempts:
    description: How many attempts were made.
    value: ${{ steps.run.outputs.attempts }}
  tool-calls:
    description: How many tool calls the agent made. The record lists the last 200.
    value: ${{ steps.run.outputs.tool-calls }}
  tool-calls-refused:
    description: How many of them were not allowed to run.
    value: ${{ steps.run.outputs.tool-calls-refused }}
  input-tokens:
    description: Input tokens of all attempts, cached ones included. Empty if unknown, like the next four.
    value: ${{ steps.run.outputs.input-tokens }}
  output-tokens:
    description: Output tokens of all attempts.
    value: ${{ steps.run.outputs.output-tokens }}
  cache-read-tokens:
    description: Input tokens that were read from the provider's cache.
    value: ${{ steps.run.outputs.cache-read-tokens }}
  cache-write-tokens:
    description: Input tokens that were written to the provider's cache.
    value: ${{ steps.run.outputs.cache-write-tokens }}
  cost-usd:
    description: The cost in US dollars, as the agent reports it.
    value: ${{ steps.run.outputs.cost-usd }}
  tools-ran:
    description: "`true` if a tool ran or may have run, so that a rerun could repeat its work."
    value: ${{ steps.run.outputs.tools-ran }}
  answer:
    description: The agent's answer, up to 120,000 bytes. Pass it on through `env`, never inside `run`.
    value: ${{ steps.run.outputs.answer }}
  answer-cut:
    description: "`true` if `answer` holds only a part of the answer."
    value: ${{ steps.run.outputs.answer-cut }}
  result-file:
    description: The path of the run's record, in JSON.
    value: ${{ steps.run.outputs.result-file }}

runs:
  using: composite
  steps:
    - id: install
      name: Install stopline
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/install.sh"

    # The runner sends its cancel signals to the step's first process alone, so each shell gives way by `exec`.
    # No variable can hold over 128 KiB, so the prompt is the script's last line: JSON, in a comment never reached.
    - id: run
      name: Run the agent
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: |
        exec bash "$GITHUB_ACTION_PATH/run.sh" "$0"
        # ${{ toJSON(inputs.prompt) }}
      env:
        STOPLINE_INPUT_VENV: ${{ steps.install.outputs.venv }}
        STOPLINE_INPUT_PID_FILE: ${{ steps.install.outputs.pid-file }}
        STOPLINE_INPUT_COMMAND: ${{ inputs.command }}
        STOPLINE_INPUT_OPENCODE: ${{ inputs.opencode }}
        STOPLINE_INPUT_MODEL: ${{ inputs.model }}
        STOPLINE_INPUT_AGENT: ${{ inputs.agent }}
        STOPLINE_INPUT_ATTEMPTS: ${{ inputs.attempts }}
        STOPLINE_INPUT_INACTIVITY: ${{ inputs.inactivity }}
        STOPLINE_INPUT_DEADLINE: ${{ inputs.deadline }}
        STOPLINE_INPUT_PATIENCE: ${{ inputs.patience }}
        STOPLINE_INPUT_STALL: ${{ inputs.stall }}
        STOPLINE_INPUT_TOOL_TIMEOUT: ${{ inputs.tool-timeout }}
        STOPLINE_INPUT_VERIFY: ${{ inputs.verify }}
        STOPLINE_INPUT_STATE: ${{ inputs.state }}
        STOPLINE_INPUT_FALLBACK_ENV: ${{ inputs.fallback-env }}
        STOPLINE_INPUT_FALLBACK_MODEL: ${{ inputs.fallback-model }}
        STOPLINE_INPUT_FALLBACK_COMMAND: ${{ inputs.fallback-command }}
        STOPLINE_INPUT_MAX_TOKENS: ${{ inputs.max-tokens }}
        STOPLINE_INPUT_QUIET: ${{ inputs.quiet }}
        STOPLINE_INPUT_RESTART_ON_OVERFLOW: ${{ inputs.restart-on-overflow }}
        STOPLINE_INPUT_TAP: ${{ inputs.tap }}
        STOPLINE_INPUT_RESULT: ${{ inputs.result }}
        STOPLINE_INPUT_REPORT_TO: ${{ inputs.report-to }}
        STOPLINE_INPUT_REPORT_TOKEN: ${{ inputs.report-token }}

    # In a container job those signals reach only `docker exec`, which does not pass them on.
    - name: Stop the agent if it still runs
      if: cancelled() || failure()
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/stop.sh"
      env:
        STOPLINE_INPUT_PID_FILE: ${{ steps.install.outputs.pid-file }}
