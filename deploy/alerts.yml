# Prometheus alert rules. Scrape the ops listener under the job name "trestle".
# Anybody can register a route, so a condition that one route can cause is at most a warning.
groups:
  - name: trestle
    rules:
      # The last two terms detect a target that has left service discovery: one of several for an hour, or the last one.
      - alert: TrestleDown
        expr: >-
          up{job="trestle"} == 0 or edge_interchain_iln_worker_up == 0
          or (max_over_time(up{job="trestle"}[1h]) unless up{job="trestle"})
          or (absent(up{job="trestle"}) unless on () max_over_time(up{job="trestle"}[1h]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The worker does not answer, is no longer scraped, or its heartbeat has stopped."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#worker-unavailable

      - alert: TrestleNotReady
        expr: trestle_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The worker makes no progress on some network; /readyz says why."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#worker-unavailable

      - alert: TrestleKeyElsewhere
        expr: trestle_key_elsewhere == 1
        labels: {severity: critical}
        annotations:
          summary: "This validator's key is signing somewhere else."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#key-running-elsewhere

      - alert: TrestleSourceHalted
        expr: trestle_source_halted == 1
        labels: {severity: critical}
        annotations:
          summary: "A final block of {{ $labels.network }} was replaced, and signing has stopped."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#finality-halt

      - alert: TrestleStoreUnwritable
        expr: trestle_store_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The store takes no writes, so nothing is signed."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#disk-full

      - alert: TrestleTransferUnattested
        expr: trestle_oldest_unattested_age_seconds > 600
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A transfer from {{ $labels.network }} has had no attestation for over ten minutes."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#partial-quorum

      # Fires at the other validators, even while they reach a quorum without it.
      - alert: TrestleMemberSilent
        expr: trestle_member_silent == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Validator {{ $labels.member }} has stopped voting."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#partial-quorum

      - alert: TrestleNoPeers
        expr: trestle_peers == 0 and on (job, instance) trestle_validator_set_members > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No peer is connected, so no quorum can form here."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#partial-quorum

      - alert: TrestleSourceDown
        expr: trestle_source_up == 0 unless trestle_source_halted == 1 unless trestle_source_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.network }} cannot be scanned."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#growing-lag

      # A worker that is catching up needs nobody.
      - alert: TrestleSourceLagging
        expr: trestle_source_lag_blocks > 100 and delta(trestle_source_lag_blocks[10m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The scan of {{ $labels.network }} is behind and not catching up."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#growing-lag

      - alert: TrestleSourceGap
        expr: trestle_source_gap_blocks > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Some past blocks of {{ $labels.network }} have not been scanned."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#scan-gap

      - alert: TrestleDispatchesMissing
        expr: trestle_source_missing_dispatches > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The Mailbox of {{ $labels.network }} counts dispatches that no scan has found."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#scan-gap

      - alert: TrestleFinalityStale
        expr: trestle_source_final_age_seconds > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The newest final block of {{ $labels.network }} is over an hour old."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#finality-stalled

      - alert: TrestleQuotaSpent
        expr: trestle_endpoint_quota_spent == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The quota of endpoint {{ $labels.endpoint }} of {{ $labels.network }} is spent."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#quota-spent

      - alert: TrestleEndpointContradicted
        expr: increase(trestle_endpoint_contradictions_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Other providers disproved endpoint {{ $labels.endpoint }} of {{ $labels.network }}."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#endpoint-contradicted

      - alert: TrestleDiskLow
        expr: trestle_store_free_bytes < 2 * 1024 ^ 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The store's disk has less than 2 GiB free."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#disk-full

      - alert: TrestleActorRestarts
        expr: increase(trestle_actor_restarts_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} actor has crashed; trestle actors shows why."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#worker-unavailable

      - alert: TrestleRelayersNotAdmitted
        expr: trestle_relayer_snapshot_serving == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Registry {{ $labels.registry }} has no current snapshot, so no relayer is admitted."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#relayers-not-admitted

      - alert: TrestleBalanceLow
        expr: trestle_account_balance_low == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.purse }} account on {{ $labels.network }} is low on coin."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#account-cannot-pay

      - alert: TrestleTransactionStuck
        expr: trestle_account_stuck == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A transaction of the {{ $labels.purse }} account on {{ $labels.network }} is not being mined."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#account-cannot-pay

      - alert: TrestleCannotSign
        expr: trestle_validator_can_sign{membership!="not-member"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "This validator cannot sign for {{ $labels.network }}: its membership is {{ $labels.membership }}."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#validator-cannot-sign

      # A validator may serve only some destinations. TrestleNotReady fires if it is in no set.
      - alert: TrestleNotInSet
        expr: trestle_validator_can_sign{membership="not-member"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "This validator is not in the validator set of {{ $labels.network }}."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#validator-cannot-sign

      - alert: TrestleHubOutOfSync
        expr: trestle_hub_in_sync == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The hub's node is out of sync, so nothing is signed."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#hub-out-of-sync

      - alert: TrestleQuorumLost
        expr: trestle_quorum_lost == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No quorum can form for transfers to {{ $labels.network }}."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#partial-quorum

      - alert: TrestleQuorumAtRisk
        expr: >-
          trestle_quorum_margin <= 0 and trestle_validator_set_absent_members > 0
          unless trestle_quorum_lost == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The quorum for transfers to {{ $labels.network }} cannot lose another member."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#partial-quorum

      - alert: TrestleTransferUndelivered
        expr: trestle_oldest_undelivered_age_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A transfer from {{ $labels.network }} has been undelivered for over 15 minutes."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#transfer-undelivered

      - alert: TrestleDeliveriesFailing
        expr: trestle_deliveries_failing > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Deliveries on {{ $labels.network }} are failing."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#delivery-that-reverts

      - alert: TrestleRouteBlocked
        expr: trestle_blocked_transfers > 0 or trestle_stopped_routes > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A route from {{ $labels.network }} is paused, cannot be scanned, or has a faulty router."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#blocked-route

      - alert: TrestleEndpointDown
        expr: trestle_endpoint_up == 0 unless trestle_endpoint_quota_spent == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Endpoint {{ $labels.endpoint }} of {{ $labels.network }} is failing."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#provider-down

      - alert: TrestleTooFewProviders
        expr: trestle_source_too_few_providers == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Transfers from {{ $labels.network }} wait, because too few providers work."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#provider-down

      - alert: TrestleReloadFailed
        expr: trestle_reload_failed == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The last reload was rejected, and the previous configuration is in effect."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#reload-failed

      - alert: TrestleRestartRequired
        expr: trestle_restart_required == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The configuration has changes that only a restart applies."
          runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#reload-failed
