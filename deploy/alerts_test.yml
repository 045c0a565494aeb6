# Run with: promtool test rules alerts_test.yml
# Each series is healthy for an hour and then goes wrong.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="trestle"}', values: 1x59 0x60}
    alert_rule_test:
      - {alertname: TrestleDown, eval_time: 61m}
      - alertname: TrestleDown
        eval_time: 62m
        exp_alerts:
          - exp_labels: {severity: critical, job: "trestle"}
            exp_annotations:
              summary: "The worker does not answer, is no longer scraped, or its heartbeat has stopped."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#worker-unavailable

  - interval: 1m
    input_series:
      - {series: 'trestle_ready', values: 1x59 0x60}
    alert_rule_test:
      - {alertname: TrestleNotReady, eval_time: 69m}
      - alertname: TrestleNotReady
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The worker makes no progress on some network; /readyz says why."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#worker-unavailable

  - interval: 1m
    input_series:
      - {series: 'trestle_key_elsewhere', values: 0x59 1x60}
    alert_rule_test:
      - {alertname: TrestleKeyElsewhere, eval_time: 59m}
      - alertname: TrestleKeyElsewhere
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "This validator's key is signing somewhere else."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#key-running-elsewhere

  - interval: 1m
    input_series:
      - {series: 'trestle_source_halted{network="base"}', values: 0x59 1x60}
    alert_rule_test:
      - {alertname: TrestleSourceHalted, eval_time: 59m}
      - alertname: TrestleSourceHalted
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical, network: "base"}
            exp_annotations:
              summary: "A final block of base was replaced, and signing has stopped."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#finality-halt

  - interval: 1m
    input_series:
      - {series: 'trestle_store_writable', values: 1x59 0x60}
    alert_rule_test:
      - {alertname: TrestleStoreUnwritable, eval_time: 60m}
      - alertname: TrestleStoreUnwritable
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The store takes no writes, so nothing is signed."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#disk-full

  - interval: 1m
    input_series:
      - {series: 'trestle_oldest_unattested_age_seconds{network="base"}', values: 600x59 601x60}
    alert_rule_test:
      - {alertname: TrestleTransferUnattested, eval_time: 60m}
      - alertname: TrestleTransferUnattested
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: critical, network: "base"}
            exp_annotations:
              summary: "A transfer from base has had no attestation for over ten minutes."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#partial-quorum

  - interval: 1m
    input_series:
      - {series: 'trestle_member_silent{member="0xA1"}', values: 0x59 1x60}
    alert_rule_test:
      - {alertname: TrestleMemberSilent, eval_time: 64m}
      - alertname: TrestleMemberSilent
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, member: "0xA1"}
            exp_annotations:
              summary: "Validator 0xA1 has stopped voting."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#partial-quorum

  - interval: 1m
    input_series:
      - {series: 'trestle_peers', values: 1x59 0x60}
      - {series: 'trestle_validator_set_members{network="base"}', values: 4x59 4x60}
    alert_rule_test:
      - {alertname: TrestleNoPeers, eval_time: 64m}
      - alertname: TrestleNoPeers
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No peer is connected, so no quorum can form here."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#partial-quorum

  - interval: 1m
    input_series:
      - {series: 'trestle_source_up{network="base"}', values: 1x59 0x60}
      - {series: 'trestle_source_paused{network="base"}', values: 0x59 0x60}
    alert_rule_test:
      - {alertname: TrestleSourceDown, eval_time: 64m}
      - alertname: TrestleSourceDown
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base"}
            exp_annotations:
              summary: "base cannot be scanned."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#growing-lag

  - interval: 1m
    input_series:
      - {series: 'trestle_source_lag_blocks{network="base"}', values: 100x59 101x60}
    alert_rule_test:
      - {alertname: TrestleSourceLagging, eval_time: 69m}
      - alertname: TrestleSourceLagging
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base"}
            exp_annotations:
              summary: "The scan of base is behind and not catching up."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#growing-lag

  - interval: 1m
    input_series:
      - {series: 'trestle_source_gap_blocks{network="base"}', values: 0x59 50x60}
    alert_rule_test:
      - {alertname: TrestleSourceGap, eval_time: 89m}
      - alertname: TrestleSourceGap
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base"}
            exp_annotations:
              summary: "Some past blocks of base have not been scanned."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#scan-gap

  # The dispatch on xgr is found after 14 minutes, and raises no alert.
  - interval: 1m
    input_series:
      - {series: 'trestle_source_missing_dispatches{network="base"}', values: 0x59 1x60}
      - {series: 'trestle_source_missing_dispatches{network="xgr"}', values: 0x59 1x13 0x46}
    alert_rule_test:
      - {alertname: TrestleDispatchesMissing, eval_time: 74m}
      - alertname: TrestleDispatchesMissing
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: critical, network: "base"}
            exp_annotations:
              summary: "The Mailbox of base counts dispatches that no scan has found."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#scan-gap

  - interval: 1m
    input_series:
      - {series: 'trestle_source_final_age_seconds{network="base"}', values: 3600x59 3601x60}
    alert_rule_test:
      - {alertname: TrestleFinalityStale, eval_time: 64m}
      - alertname: TrestleFinalityStale
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base"}
            exp_annotations:
              summary: "The newest final block of base is over an hour old."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#finality-stalled

  - interval: 1m
    input_series:
      - {series: 'trestle_endpoint_quota_spent{network="base", endpoint="paid", operator="acme"}', values: 0x59 1x60}
    alert_rule_test:
      - {alertname: TrestleQuotaSpent, eval_time: 60m}
      - alertname: TrestleQuotaSpent
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base", endpoint: "paid", operator: "acme"}
            exp_annotations:
              summary: "The quota of endpoint paid of base is spent."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#quota-spent

  - interval: 1m
    input_series:
      - {series: 'trestle_endpoint_contradictions_total{network="base", endpoint="paid"}', values: 0x59 1x60}
    alert_rule_test:
      - {alertname: TrestleEndpointContradicted, eval_time: 59m}
      - alertname: TrestleEndpointContradicted
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base", endpoint: "paid"}
            exp_annotations:
              summary: "Other providers disproved endpoint paid of base."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#endpoint-contradicted

  - interval: 1m
    input_series:
      - {series: 'trestle_store_free_bytes', values: 2147483648x59 2147483647x60}
    alert_rule_test:
      - {alertname: TrestleDiskLow, eval_time: 64m}
      - alertname: TrestleDiskLow
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The store's disk has less than 2 GiB free."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#disk-full

  - interval: 1m
    input_series:
      - {series: 'trestle_actor_restarts_total{kind="reader"}', values: 0x59 1x60}
    alert_rule_test:
      - {alertname: TrestleActorRestarts, eval_time: 59m}
      - alertname: TrestleActorRestarts
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, kind: "reader"}
            exp_annotations:
              summary: "A reader actor has crashed; trestle actors shows why."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#worker-unavailable

  - interval: 1m
    input_series:
      - {series: 'trestle_relayer_snapshot_serving{registry="main"}', values: 1x59 0x60}
    alert_rule_test:
      - {alertname: TrestleRelayersNotAdmitted, eval_time: 64m}
      - alertname: TrestleRelayersNotAdmitted
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, registry: "main"}
            exp_annotations:
              summary: "Registry main has no current snapshot, so no relayer is admitted."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#relayers-not-admitted

  - interval: 1m
    input_series:
      - {series: 'trestle_account_balance_low{network="base",purse="delivery"}', values: 0x59 1x60}
    alert_rule_test:
      - {alertname: TrestleBalanceLow, eval_time: 69m}
      - alertname: TrestleBalanceLow
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base", purse: "delivery"}
            exp_annotations:
              summary: "The delivery account on base is low on coin."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#account-cannot-pay

  - interval: 1m
    input_series:
      - {series: 'trestle_account_stuck{network="base",purse="delivery"}', values: 0x59 1x60}
    alert_rule_test:
      - {alertname: TrestleTransactionStuck, eval_time: 69m}
      - alertname: TrestleTransactionStuck
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base", purse: "delivery"}
            exp_annotations:
              summary: "A transaction of the delivery account on base is not being mined."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#account-cannot-pay

  # Nobody is called for a worker that catches up, a paused source, or a committee of one.
  - interval: 1m
    input_series:
      - {series: 'trestle_source_lag_blocks{network="base"}', values: 90000-1000x60}
      - {series: 'trestle_source_up{network="bsc"}', values: 0x60}
      - {series: 'trestle_source_paused{network="bsc"}', values: 1x60}
      - {series: trestle_peers, values: 0x60}
      - {series: 'trestle_validator_set_members{network="base"}', values: 1x60}
    alert_rule_test:
      - {alertname: TrestleSourceLagging, eval_time: 60m}
      - {alertname: TrestleSourceDown, eval_time: 60m}
      - {alertname: TrestleNoPeers, eval_time: 60m}

  - interval: 1m
    input_series:
      - {series: 'trestle_validator_can_sign{network="base", membership="active"}', values: 1x59 stale}
      - {series: 'trestle_validator_can_sign{network="base", membership="wrong-key"}', values: _x60 0x60}
    alert_rule_test:
      - {alertname: TrestleCannotSign, eval_time: 64m}
      - alertname: TrestleCannotSign
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical, network: "base", membership: "wrong-key"}
            exp_annotations:
              summary: "This validator cannot sign for base: its membership is wrong-key."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#validator-cannot-sign

  - interval: 1m
    input_series:
      - {series: 'trestle_hub_in_sync', values: 1x59 0x60}
    alert_rule_test:
      - {alertname: TrestleHubOutOfSync, eval_time: 64m}
      - alertname: TrestleHubOutOfSync
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The hub's node is out of sync, so nothing is signed."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#hub-out-of-sync

  - interval: 1m
    input_series:
      - {series: 'trestle_quorum_lost{network="base"}', values: 0x59 1x60}
    alert_rule_test:
      - {alertname: TrestleQuorumLost, eval_time: 61m}
      - alertname: TrestleQuorumLost
        eval_time: 62m
        exp_alerts:
          - exp_labels: {severity: critical, network: "base"}
            exp_annotations:
              summary: "No quorum can form for transfers to base."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#partial-quorum

  - interval: 1m
    input_series:
      - {series: 'trestle_quorum_margin{network="base"}', values: 1x59 0x60}
      - {series: 'trestle_validator_set_absent_members{network="base"}', values: 0x59 1x60}
      - {series: 'trestle_quorum_margin{network="one-of-one"}', values: 0x120}
      - {series: 'trestle_validator_set_absent_members{network="one-of-one"}', values: 0x120}
    alert_rule_test:
      - {alertname: TrestleQuorumAtRisk, eval_time: 64m}
      - alertname: TrestleQuorumAtRisk
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base"}
            exp_annotations:
              summary: "The quorum for transfers to base cannot lose another member."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#partial-quorum

  - interval: 1m
    input_series:
      - {series: 'trestle_oldest_undelivered_age_seconds{network="base"}', values: 600x59 660+60x60}
    alert_rule_test:
      - {alertname: TrestleTransferUndelivered, eval_time: 64m}
      - alertname: TrestleTransferUndelivered
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base"}
            exp_annotations:
              summary: "A transfer from base has been undelivered for over 15 minutes."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#transfer-undelivered

  - interval: 1m
    input_series:
      - {series: 'trestle_deliveries_failing{network="base"}', values: 0x59 3x60}
    alert_rule_test:
      - {alertname: TrestleDeliveriesFailing, eval_time: 64m}
      - alertname: TrestleDeliveriesFailing
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base"}
            exp_annotations:
              summary: "Deliveries on base are failing."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#delivery-that-reverts

  - interval: 1m
    input_series:
      - {series: 'trestle_blocked_transfers{network="base"}', values: 0x59 2x60}
      - {series: 'trestle_stopped_routes{network="base"}', values: 0x120}
    alert_rule_test:
      - {alertname: TrestleRouteBlocked, eval_time: 69m}
      - alertname: TrestleRouteBlocked
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base"}
            exp_annotations:
              summary: "A route from base is paused, cannot be scanned, or has a faulty router."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#blocked-route

  - interval: 1m
    input_series:
      - {series: 'trestle_endpoint_up{network="base", endpoint="main"}', values: 1x59 0x60}
      - {series: 'trestle_endpoint_up{network="base", endpoint="spent"}', values: 0x120}
      - {series: 'trestle_endpoint_quota_spent{network="base", endpoint="spent"}', values: 1x120}
    alert_rule_test:
      - {alertname: TrestleEndpointDown, eval_time: 69m}
      - alertname: TrestleEndpointDown
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base", endpoint: "main"}
            exp_annotations:
              summary: "Endpoint main of base is failing."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#provider-down

  - interval: 1m
    input_series:
      - {series: 'trestle_source_too_few_providers{network="base"}', values: 0x59 1x60}
    alert_rule_test:
      - {alertname: TrestleTooFewProviders, eval_time: 64m}
      - alertname: TrestleTooFewProviders
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: critical, network: "base"}
            exp_annotations:
              summary: "Transfers from base wait, because too few providers work."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#provider-down

  - interval: 1m
    input_series:
      - {series: 'trestle_reload_failed', values: 0x59 1x60}
    alert_rule_test:
      - {alertname: TrestleReloadFailed, eval_time: 60m}
      - alertname: TrestleReloadFailed
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The last reload was rejected, and the previous configuration is in effect."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#reload-failed

  - interval: 1m
    input_series:
      - {series: 'trestle_restart_required', values: 0x59 1x60}
    alert_rule_test:
      - {alertname: TrestleRestartRequired, eval_time: 89m}
      - alertname: TrestleRestartRequired
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The configuration has changes that only a restart applies."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#reload-failed

  # One of two targets vanishes.
  - interval: 1m
    input_series:
      - {series: 'up{job="trestle", instance="a"}', values: 1x120}
      - {series: 'up{job="trestle", instance="b"}', values: 1x59 stale}
    alert_rule_test:
      - {alertname: TrestleDown, eval_time: 61m}
      - alertname: TrestleDown
        eval_time: 62m
        exp_alerts:
          - exp_labels: {severity: critical, job: "trestle", instance: "b"}
            exp_annotations:
              summary: "The worker does not answer, is no longer scraped, or its heartbeat has stopped."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#worker-unavailable

  # The only target vanishes, and the alert outlasts the hour.
  - interval: 1m
    input_series:
      - {series: 'up{job="trestle", instance="a"}', values: 1x59 stale}
    alert_rule_test:
      - alertname: TrestleDown
        eval_time: 62m
        exp_alerts:
          - exp_labels: {severity: critical, job: "trestle", instance: "a"}
            exp_annotations:
              summary: "The worker does not answer, is no longer scraped, or its heartbeat has stopped."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#worker-unavailable
      - alertname: TrestleDown
        eval_time: 180m
        exp_alerts:
          - exp_labels: {severity: critical, job: "trestle"}
            exp_annotations:
              summary: "The worker does not answer, is no longer scraped, or its heartbeat has stopped."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#worker-unavailable

  - interval: 1m
    input_series:
      - {series: 'trestle_validator_can_sign{network="base", membership="not-member"}', values: _x60 0x60}
    alert_rule_test:
      - {alertname: TrestleNotInSet, eval_time: 64m}
      - {alertname: TrestleCannotSign, eval_time: 65m}
      - alertname: TrestleNotInSet
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, network: "base", membership: "not-member"}
            exp_annotations:
              summary: "This validator is not in the validator set of base."
              runbook_url: https://github.com/trestle/trestle/blob/main/docs/runbook.md#validator-cannot-sign
