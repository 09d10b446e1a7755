# Each alert has a runbook in docs/metrics.md, and a case in alerts.test.yml.
groups:
  - name: stopline-providers
    rules:
      # The relay's only page. People stop their own requests too, so giving up needs a larger share.
      - alert: StoplineCallersFailing
        expr: >-
          (
            sum by (upstream) (increase(stopline_relay_errors_total{cause="upstream"}[5m]))
            > sum by (upstream) (increase(stopline_relay_requests_total{outcome!~"refused|passed"}[5m])) / 20
          ) >= 3
          or (
            sum by (upstream) (increase(stopline_relay_requests_total{outcome="gave_up"}[5m]))
            > sum by (upstream) (increase(stopline_relay_requests_total{outcome!~"refused|passed"}[5m])) / 4
          ) >= 3
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Callers of {{ $labels.upstream }} get errors or no answer
          runbook: docs/metrics.md#stoplinecallersfailing

      - alert: StoplineBadKey
        expr: >-
          sum by (surface, agent) (increase(stopline_runs_total{label="provider-auth"}[15m])) > 0
          or sum by (upstream) (increase(stopline_relay_failures_total{label="provider-auth", cause="upstream"}[15m])) > 0
        labels: {severity: "{{ if $labels.upstream }}warning{{ else }}critical{{ end }}"}
        annotations:
          summary: The provider rejects the key of {{ or $labels.agent $labels.upstream }}
          runbook: docs/metrics.md#stoplinebadkey

      - alert: StoplineQuotaSpent
        expr: >-
          sum by (surface, agent) (increase(stopline_runs_total{label="provider-quota-exceeded"}[15m])) > 0
          or sum by (upstream) (increase(stopline_relay_failures_total{label="provider-quota-exceeded"}[15m])) > 0
        labels: {severity: "{{ if $labels.upstream }}warning{{ else }}critical{{ end }}"}
        annotations:
          summary: The quota of {{ or $labels.agent $labels.upstream }} is spent
          runbook: docs/metrics.md#stoplinequotaspent

      - alert: StoplineModelNotFound
        expr: >-
          sum by (surface, agent) (increase(stopline_runs_total{label="model-not-found"}[15m])) > 0
          or sum by (upstream) (increase(stopline_relay_failures_total{label="model-not-found"}[15m])) >= 10
        labels: {severity: warning}
        annotations:
          summary: A model is missing for {{ or $labels.agent $labels.upstream }}
          runbook: docs/metrics.md#stoplinemodelnotfound

      - alert: StoplineUpstreamFailing
        expr: >-
          (
            sum by (upstream) (increase(stopline_relay_failures_total{label=~"provider-unavailable|provider-rate-limited", cause="upstream"}[5m]))
            > sum by (upstream) (increase(stopline_relay_tries_total[5m])) / 4
          ) >= 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the tries at {{ $labels.upstream }} fail
          runbook: docs/metrics.md#stoplineupstreamfailing

      - alert: StoplineRunsFailing
        expr: >-
          (
            sum by (surface, agent) (increase(stopline_runs_total{label=~"provider-unavailable|provider-rate-limited|timed-out|interrupted|agent-not-started"}[30m]))
            > sum by (surface, agent) (increase(stopline_runs_total[30m])) / 4
          ) >= 3
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the runs of {{ $labels.agent }} get no answer
          runbook: docs/metrics.md#stoplinerunsfailing

      - alert: StoplineUnclassifiedRising
        expr: >-
          (
            sum(increase({__name__=~"stopline_runs_total|stopline_relay_failures_total", label="unclassified"}[1h]))
            > 2 * (sum(increase({__name__=~"stopline_runs_total|stopline_relay_failures_total", label="unclassified"}[1h] offset 1h)) or vector(0))
          ) >= 5
        labels: {severity: warning}
        annotations:
          summary: Failures that no rule knows have more than doubled in an hour
          runbook: docs/metrics.md#stoplineunclassifiedrising

  - name: stopline-gateway
    rules:
      - alert: StoplineQueueHeld
        expr: max by (agent) (stopline_agent_held) == 1 and sum by (agent) (stopline_runs_queued) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The runs of {{ $labels.agent }} wait for a key, a quota or a model
          runbook: docs/metrics.md#stoplinequeueheld

      - alert: StoplineAgentPaused
        expr: max by (agent) (stopline_agent_paused) == 1 and sum by (agent) (stopline_runs_queued) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} has been paused for an hour with runs waiting"
          runbook: docs/metrics.md#stoplineagentpaused

      - alert: StoplineReloadFailed
        expr: stopline_reload_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new config, and would not start with it"
          runbook: docs/metrics.md#stoplinereloadfailed

      - alert: StoplineJournalFailing
        expr: stopline_journal_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its journal, and refuses new runs"
          runbook: docs/metrics.md#stoplinejournalfailing

      - alert: StoplineJournalSlow
        expr: histogram_quantile(0.9, sum by (instance, le) (rate(stopline_journal_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One in ten commits of {{ $labels.instance }} takes over half a second
          runbook: docs/metrics.md#stoplinejournalslow

      - alert: StoplineAgentDisconnected
        expr: stopline_agent_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot follow the OpenCode server of {{ $labels.agent }}"
          runbook: docs/metrics.md#stoplineagentdisconnected

      - alert: StoplineGatewayDown
        expr: up{job="stopline"} == 0 or absent(up{job="stopline"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape {{ or $labels.instance "any gateway" }}
          runbook: docs/metrics.md#stoplinegatewaydown
