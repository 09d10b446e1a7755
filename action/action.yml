name: stopline
description: Run a coding agent, stop it at once when its provider dooms it, retry what can recover, and say why.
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
    description: The agent behind a wrapper script (claude, codex, gemini or opencode), or `text` for none.
  attempts:
    description: The most attempts to make. 3 for a known agent, 1 for any other command.
  inactivity:
    description: How long the agent may go without progress, such as `15m`.
  deadline:
    description: How long the whole run may take, such as `1h`.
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
    - id: run
      name: Run the agent
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: exec bash "$GITHUB_ACTION_PATH/run.sh"
      env:
        STOPLINE_INPUT_VENV: ${{ steps.install.outputs.venv }}
        STOPLINE_INPUT_COMMAND: ${{ inputs.command }}
        STOPLINE_INPUT_PROMPT: ${{ inputs.prompt }}
        STOPLINE_INPUT_OPENCODE: ${{ inputs.opencode }}
        STOPLINE_INPUT_MODEL: ${{ inputs.model }}
        STOPLINE_INPUT_AGENT: ${{ inputs.agent }}
        STOPLINE_INPUT_ATTEMPTS: ${{ inputs.attempts }}
        STOPLINE_INPUT_INACTIVITY: ${{ inputs.inactivity }}
        STOPLINE_INPUT_DEADLINE: ${{ inputs.deadline }}
        STOPLINE_INPUT_RESTART_ON_OVERFLOW: ${{ inputs.restart-on-overflow }}
        STOPLINE_INPUT_TAP: ${{ inputs.tap }}
        STOPLINE_INPUT_RESULT: ${{ inputs.result }}
        STOPLINE_INPUT_REPORT_TO: ${{ inputs.report-to }}
        STOPLINE_INPUT_REPORT_TOKEN: ${{ inputs.report-token }}
