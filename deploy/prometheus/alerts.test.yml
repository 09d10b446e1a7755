# promtool test rules alerts.test.yml
# Each case has series that must fire the alert, beside near misses that must not.
rule_files: [alerts.yml]

tests:
  - name: what callers suffer pages, and neither their own mistakes nor what a fallback covers does
    interval: 1m
    input_series:
      - {series: 'stopline_relay_requests_total{upstream="main", outcome="failed"}', values: 0+10x15}
      - {series: 'stopline_relay_errors_total{upstream="main", cause="upstream"}', values: 0+10x15}
      - {series: 'stopline_relay_requests_total{upstream="hung", outcome="gave_up"}', values: 0+2x15}
      - {series: 'stopline_relay_requests_total{upstream="mistyped", outcome="failed"}', values: 0+10x15}
      - {series: 'stopline_relay_errors_total{upstream="mistyped", cause="caller"}', values: 0+10x15}
      - {series: 'stopline_relay_requests_total{upstream="covered", outcome="succeeded"}', values: 0+100x15}
      - {series: 'stopline_relay_requests_total{upstream="covered", outcome="gave_up"}', values: 0+10x15}
      - {series: 'stopline_relay_errors_total{upstream="covered", cause="upstream"}', values: 0+2x15}
    alert_rule_test:
      - {alertname: StoplineCallersFailing, eval_time: 2m}
      - alertname: StoplineCallersFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, upstream: main}
            exp_annotations: {summary: Callers of main get errors or no answer, runbook: "docs/metrics.md#stoplinecallersfailing"}
          - exp_labels: {severity: critical, upstream: hung}
            exp_annotations: {summary: Callers of hung get errors or no answer, runbook: "docs/metrics.md#stoplinecallersfailing"}

  - name: one rejected run or stored key fires, a caller's own bad key does not, and it clears
    interval: 1m
    input_series:
      - {series: 'stopline_runs_total{surface="gateway", agent="fix", label="provider-auth"}', values: 0x4 1x30}
      - {series: 'stopline_relay_failures_total{upstream="main", label="provider-auth", cause="caller"}', values: 0x4 20x30}
      - {series: 'stopline_relay_failures_total{upstream="backup", label="provider-auth", cause="upstream"}', values: 0x4 1x30}
    alert_rule_test:
      - {alertname: StoplineBadKey, eval_time: 4m}
      - alertname: StoplineBadKey
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, surface: gateway, agent: fix}
            exp_annotations: {summary: The provider rejects the key of fix, runbook: "docs/metrics.md#stoplinebadkey"}
          - exp_labels: {severity: warning, upstream: backup}
            exp_annotations: {summary: The provider rejects the key of backup, runbook: "docs/metrics.md#stoplinebadkey"}
      - {alertname: StoplineBadKey, eval_time: 25m}

  - name: a spent quota fires for a CI run and for an upstream, and a restart is no new failure
    interval: 1m
    input_series:
      - {series: 'stopline_runs_total{surface="action", agent="claude", label="provider-quota-exceeded"}', values: 0x4 1x5}
      - {series: 'stopline_runs_total{surface="gateway", agent="fix", label="provider-quota-exceeded"}', values: 7x4 0x5}
      - {series: 'stopline_relay_failures_total{upstream="main", label="provider-quota-exceeded"}', values: 0x4 1x5}
    alert_rule_test:
      - alertname: StoplineQuotaSpent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, surface: action, agent: claude}
            exp_annotations: {summary: The quota of claude is spent, runbook: "docs/metrics.md#stoplinequotaspent"}
          - exp_labels: {severity: warning, upstream: main}
            exp_annotations: {summary: The quota of main is spent, runbook: "docs/metrics.md#stoplinequotaspent"}

  - name: a missing model fires for an agent, and not for one caller's typo
    interval: 1m
    input_series:
      - {series: 'stopline_runs_total{surface="gateway", agent="fix", label="model-not-found"}', values: 0x4 1x5}
      - {series: 'stopline_relay_failures_total{upstream="main", label="model-not-found"}', values: 0x4 1x5}
    alert_rule_test:
      - alertname: StoplineModelNotFound
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, surface: gateway, agent: fix}
            exp_annotations: {summary: A model is missing for fix, runbook: "docs/metrics.md#stoplinemodelnotfound"}

  - name: an upstream fails by its share of tries, unless they are few or the callers are to blame
    interval: 1m
    input_series:
      - {series: 'stopline_relay_failures_total{upstream="main", label="provider-unavailable", cause="upstream"}', values: 0+10x15}
      - {series: 'stopline_relay_tries_total{upstream="main"}', values: 0+20x15}
      - {series: 'stopline_relay_failures_total{upstream="busy", label="provider-rate-limited", cause="upstream"}', values: 0+10x15}
      - {series: 'stopline_relay_failures_total{upstream="busy", label="context-overflow"}', values: 0+90x15}
      - {series: 'stopline_relay_tries_total{upstream="busy"}', values: 0+100x15}
      - {series: 'stopline_relay_failures_total{upstream="quiet", label="provider-unavailable", cause="upstream"}', values: 0+0.5x15}
      - {series: 'stopline_relay_tries_total{upstream="quiet"}', values: 0+0.5x15}
    alert_rule_test:
      - {alertname: StoplineUpstreamFailing, eval_time: 4m}
      - alertname: StoplineUpstreamFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, upstream: main}
            exp_annotations:
              summary: Over a quarter of the tries at main fail
              runbook: docs/metrics.md#stoplineupstreamfailing

  - name: runs fail by their share, and a cancel is no failure
    interval: 1m
    input_series:
      - {series: 'stopline_runs_total{surface="gateway", agent="fix", label="timed-out"}', values: 0+1x10}
      - {series: 'stopline_runs_total{surface="gateway", agent="fix"}', values: 0+1x10}
      - {series: 'stopline_runs_total{surface="gateway", agent="review", label="timed-out"}', values: 0+1x10}
      - {series: 'stopline_runs_total{surface="gateway", agent="review", label="cancelled"}', values: 0+9x10}
    alert_rule_test:
      - {alertname: StoplineRunsFailing, eval_time: 2m}
      - alertname: StoplineRunsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, surface: gateway, agent: fix}
            exp_annotations:
              summary: Over a quarter of the runs of fix get no answer
              runbook: docs/metrics.md#stoplinerunsfailing

  - name: unclassified failures fire when they jump, and not at a steady rate
    interval: 5m
    input_series:
      - {series: 'stopline_runs_total{agent="fix", label="unclassified"}', values: 0+1x48}
      - {series: 'stopline_relay_failures_total{upstream="main", label="unclassified"}', values: 0x36 0+5x12}
    alert_rule_test:
      - {alertname: StoplineUnclassifiedRising, eval_time: 3h}
      - alertname: StoplineUnclassifiedRising
        eval_time: 3h30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Failures that no rule knows have more than doubled in an hour
              runbook: docs/metrics.md#stoplineunclassifiedrising

  - name: a journal that stays unwritable fires, and a database's quick restart does not
    interval: 1m
    input_series:
      - {series: 'stopline_journal_failing{instance="a"}', values: 0 0 1 1}
      - {series: 'stopline_journal_failing{instance="b"}', values: 0 0 0 1}
    alert_rule_test:
      - alertname: StoplineJournalFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a cannot write its journal, and refuses new runs
              runbook: docs/metrics.md#stoplinejournalfailing

  - name: a slow journal fires, and a few slow commits do not
    interval: 1m
    input_series:
      - {series: 'stopline_journal_commit_seconds_bucket{instance="a", le="0.5"}', values: 0+50x15}
      - {series: 'stopline_journal_commit_seconds_bucket{instance="a", le="1.0"}', values: 0+100x15}
      - {series: 'stopline_journal_commit_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x15}
      - {series: 'stopline_journal_commit_seconds_bucket{instance="b", le="0.5"}', values: 0+95x15}
      - {series: 'stopline_journal_commit_seconds_bucket{instance="b", le="1.0"}', values: 0+100x15}
      - {series: 'stopline_journal_commit_seconds_bucket{instance="b", le="+Inf"}', values: 0+100x15}
    alert_rule_test:
      - alertname: StoplineJournalSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: One in ten commits of a takes over half a second
              runbook: docs/metrics.md#stoplinejournalslow

  - name: an OpenCode server that stays away fires, and a reconnection does not
    interval: 1m
    input_series:
      - {series: 'stopline_agent_connected{instance="a", agent="fix"}', values: 1 0x8}
      - {series: 'stopline_agent_connected{instance="a", agent="review"}', values: 1x5 0x3}
    alert_rule_test:
      - alertname: StoplineAgentDisconnected
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, agent: fix}
            exp_annotations:
              summary: a cannot follow the OpenCode server of fix
              runbook: docs/metrics.md#stoplineagentdisconnected

  - name: a gateway that is down fires, and so does having none at all
    interval: 1m
    input_series:
      - {series: 'up{job="stopline", instance="a"}', values: 1 0x3 stale}
      - {series: 'up{job="stopline", instance="b"}', values: 1x4 stale}
    alert_rule_test:
      - alertname: StoplineGatewayDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: stopline, instance: a}
            exp_annotations: {summary: Prometheus cannot scrape a, runbook: "docs/metrics.md#stoplinegatewaydown"}
      - alertname: StoplineGatewayDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: stopline}
            exp_annotations: {summary: Prometheus cannot scrape any gateway, runbook: "docs/metrics.md#stoplinegatewaydown"}

  - name: a held or paused agent fires once for all replicas, and only while runs wait
    interval: 1m
    input_series:
      - {series: 'stopline_agent_held{agent="fix", instance="a"}', values: 1x70}
      - {series: 'stopline_agent_held{agent="fix", instance="b"}', values: 1x70}
      - {series: 'stopline_runs_queued{agent="fix", instance="a"}', values: 9x70}
      - {series: 'stopline_runs_queued{agent="fix", instance="b"}', values: 0x70}
      - {series: 'stopline_agent_held{agent="idle", instance="a"}', values: 1x70}
      - {series: 'stopline_agent_paused{agent="idle", instance="a"}', values: 1x70}
      - {series: 'stopline_runs_queued{agent="idle", instance="a"}', values: 0x70}
      - {series: 'stopline_agent_paused{agent="review", instance="a"}', values: 1x70}
      - {series: 'stopline_runs_queued{agent="review", instance="a"}', values: 2x70}
      - {series: 'stopline_reload_failing{instance="a"}', values: 1x70}
      - {series: 'stopline_reload_failing{instance="b"}', values: 1x2 0x67}
    alert_rule_test:
      - {alertname: StoplineQueueHeld, eval_time: 4m}
      - alertname: StoplineQueueHeld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, agent: fix}
            exp_annotations: {summary: "The runs of fix wait for a key, a quota or a model", runbook: "docs/metrics.md#stoplinequeueheld"}
      - {alertname: StoplineAgentPaused, eval_time: 59m}
      - alertname: StoplineAgentPaused
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, agent: review}
            exp_annotations: {summary: review has been paused for an hour with runs waiting, runbook: "docs/metrics.md#stoplineagentpaused"}
      - alertname: StoplineReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a refused its new config, and would not start with it", runbook: "docs/metrics.md#stoplinereloadfailed"}
