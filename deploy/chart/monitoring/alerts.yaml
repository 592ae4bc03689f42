groups:
  - name: fleet-management-operator
    rules:
      - alert: FleetOperatorDown
        expr: absent(up{job=~"JOB.*metrics", job!~".*-webhook-metrics"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller is up, so nothing reaches Fleet.
          runbook_url: RUNBOOKS#fleetoperatordown
      - alert: FleetWebhookDown
        expr: absent(up{job=~"JOB.*-webhook-metrics"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No webhook is up, so no Fleet resource can be applied.
          runbook_url: RUNBOOKS#fleetwebhookdown
      - alert: FleetNoLeader
        expr: max(fleet_controller_leader{job=~"JOB.*"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Controllers are up, but none holds the Lease.
          runbook_url: RUNBOOKS#fleetnoleader
      - alert: FleetDeletionsHeld
        expr: sum(fleet_deletions_held{job=~"JOB.*"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} deletions wait for a decision. Fleet is unchanged."
          runbook_url: RUNBOOKS#fleetdeletionsheld
      - alert: FleetChangesHeld
        expr: sum(fleet_changes_held{job=~"JOB.*"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} changes would take pipelines or attributes from many collectors, and wait for approval."
          runbook_url: RUNBOOKS#fleetchangesheld
      - alert: FleetWritesFrozen
        expr: max(fleet_writes_frozen{job=~"JOB.*"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Writes to Fleet have been frozen for an hour.
          runbook_url: RUNBOOKS#fleetwritesfrozen
      - alert: FleetCallsFailing
        expr: >-
          sum(rate(fleet_api_errors_total{job=~"JOB.*", status!="not_found"}[10m]))
          / sum(rate(fleet_api_requests_total{job=~"JOB.*"}[10m])) > 0.4
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Many calls to Fleet fail.
          runbook_url: RUNBOOKS#fleetcallsfailing
      - alert: FleetReconcileErrorRateHigh
        expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{job=~"JOB.*"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.controller }} controller keeps failing.
          runbook_url: RUNBOOKS#fleetreconcileerrorratehigh
      - alert: FleetWorkqueueDepthHigh
        expr: max by (name) (workqueue_depth{job=~"JOB.*"}) > 50
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.name }} calls wait for their turn."
          runbook_url: RUNBOOKS#fleetworkqueuedepthhigh
      - alert: FleetRateLimitSaturation
        expr: >-
          histogram_quantile(0.95, sum by (le)
          (rate(fleet_api_rate_limiter_wait_duration_seconds_bucket{job=~"JOB.*"}[5m]))) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Calls to Fleet wait long for their turn.
          runbook_url: RUNBOOKS#fleetratelimitsaturation
      - alert: FleetConflicts
        expr: sum by (kind) (fleet_conflicts{job=~"JOB.*"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} objects want a name or ID that another has."
          runbook_url: RUNBOOKS#fleetconflicts
      - alert: FleetDriftRecurring
        expr: sum by (kind) (increase(fleet_drift_repairs_total{job=~"JOB.*"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Someone keeps changing in Fleet what {{ $labels.kind }} objects own.
          runbook_url: RUNBOOKS#fleetdriftrecurring
      - alert: FleetCollectorsNotLoading
        expr: max(fleet_pipeline_failing_collectors{job=~"JOB.*"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: At least {{ $value }} collectors cannot load their configuration.
          runbook_url: RUNBOOKS#fleetcollectorsnotloading
      - alert: FleetRolloutRolledBack
        expr: sum(fleet_rollouts_rolled_back{job=~"JOB.*"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Pipelines were rolled back, so Fleet does not have what Git has."
          runbook_url: RUNBOOKS#fleetrolloutrolledback
      - alert: FleetWebhookRejectionRateHigh
        expr: sum(rate(controller_runtime_webhook_requests_total{job=~"JOB.*", code!="200"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The webhook cannot read some reviews. Ordinary refusals do not count.
          runbook_url: RUNBOOKS#fleetwebhookrejectionratehigh
      - alert: FleetWebhookCertificateExpiring
        expr: min(fleet_webhook_certificate_expiry_timestamp_seconds{job=~"JOB.*"}) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week.
          runbook_url: RUNBOOKS#fleetwebhookcertificateexpiring
