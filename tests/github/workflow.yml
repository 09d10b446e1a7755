name: The Action, end to end
on: push

jobs:
  agents:
    runs-on: ubuntu-latest
    env:
      KEEP: ${{ vars.KEEP }}
    steps:
      - uses: actions/checkout@v4
      - run: command -v python3 pip > "$KEEP/python-before" || true

      - id: answer
        uses: ./action
        with:
          command: sh -c "cat; cat forgery"
          prompt: Hello

      - id: quota
        uses: ./action
        continue-on-error: true
        with:
          command: claude -p "$TASK"
          tap: true # Claude does not tell of the five-hour wait
          deadline: 2m
          result: ${{ vars.KEEP }}/record.json
        env:
          TASK: What is the answer?
          ANTHROPIC_API_KEY: dummy
          ANTHROPIC_BASE_URL: ${{ vars.PROVIDER }}
          CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
          DISABLE_AUTOUPDATER: "1"
          HOME: ${{ runner.temp }}

      - id: bare
        run: stopline run -- cat forgery

      - run: |
          command -v python3 pip > "$KEEP/python-after" || true
          printenv STEPS > "$KEEP/steps.json"
        env:
          STEPS: ${{ toJSON(steps) }}
