package ops

import (
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/trestle/trestle/actors/health"
	"github.com/trestle/trestle/messages"
)

// Collector exports the metrics of a View at each scrape, except for XGR's gauges: see writeXGRGauges.
//
// SECURITY: to bound cardinality, every label value is a constant, a name from the configuration, or a route or member
// that the chains confirm.
type Collector struct{ View }

// Describe sends nothing, which makes Collector unchecked: its series change with the routes and members.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	c.Recorder.collect(out)
	s, w := c.getActorStatus(), metricWriter(out)
	w.writeWorker(s)
	w.writeActors(s.Kinds)
	w.writeMembers(s.Committee)
	for _, network := range s.Networks {
		w.writeNetwork(network, s.Now)
		w.writeValidatorSet(network)
		w.writePayments(network)
		for _, endpoint := range network.Endpoints {
			w.writeEndpoint(endpoint)
		}
	}
}

// metricWriter sends the samples of one scrape to the registry.
type metricWriter chan<- prometheus.Metric

// sampleFunc writes one sample of a metric, with the given label values.
type sampleFunc func(value float64, labels ...string)

func (w metricWriter) newMetric(kind prometheus.ValueType, name, help string, labels []string) sampleFunc {
	description := prometheus.NewDesc(name, help, labels, nil)
	return func(value float64, values ...string) {
		w <- prometheus.MustNewConstMetric(description, kind, value, values...)
	}
}

func (w metricWriter) newGauge(name, help string, labels ...string) sampleFunc {
	return w.newMetric(prometheus.GaugeValue, name, help, labels)
}

func (w metricWriter) newCounter(name, help string, labels ...string) sampleFunc {
	return w.newMetric(prometheus.CounterValue, name, help, labels)
}

func boolToFloat(value bool) float64 {
	if value {
		return 1
	}
	return 0
}

func (w metricWriter) writeWorker(s Status) {
	emitGauge := func(name, help string, value float64) { w.newGauge(name, help)(value) }
	w.newGauge("trestle_build_info", "1, with the build and the policy as labels.", "version", "goversion", "policy")(
		1, s.Version, runtime.Version(), s.PolicyDigest.Hex())
	emitGauge("trestle_ready", "1 if the worker makes progress now; /readyz says why not.", boolToFloat(s.IsReady))
	emitGauge("trestle_key_elsewhere", "1 once a vote under our key was seen that this worker never recorded.",
		boolToFloat(s.isKeyUsedElsewhere))
	emitGauge("trestle_reload_failed",
		"1 if the last reload was rejected, and the previous configuration is in effect.",
		boolToFloat(s.LastReload.HasFailed))
	emitGauge("trestle_restart_required", "1 if the last reload found changes that only a restart applies.",
		boolToFloat(len(s.LastReload.RestartKeys) > 0))
	emitGauge("trestle_peers", "Connected libp2p peers.", float64(len(s.Peers)))
	emitGauge("trestle_hub_in_sync", "1 if the hub's node is in sync, without which nothing is signed.",
		boolToFloat(s.Hub.LastError == ""))
	emitGauge("trestle_hub_clock_skew_seconds", "How far this machine's clock was ahead of the hub's head.",
		s.Hub.Skew.Seconds())
	emitGauge("trestle_store_writable", "1 if the store takes writes.", boolToFloat(s.Store.LastError == ""))
	emitGauge("trestle_store_size_bytes", "Size of the store's files.", float64(s.Store.Bytes))
	emitGauge("trestle_store_free_bytes", "Free space on the store's disk.", float64(s.Store.FreeBytes))
}

func (w metricWriter) writeActors(kinds map[string]*ActorTotals) {
	for kindName, kind := range kinds {
		emitGauge := func(name, help string, value float64) { w.newGauge(name, help, "kind")(value, kindName) }
		emitCounter := func(name, help string, value float64) { w.newCounter(name, help, "kind")(value, kindName) }
		emitGauge("trestle_actors", "Actors in the tree.", float64(kind.Actors))
		emitGauge("trestle_actor_mailbox_messages", "Messages waiting in mailboxes.", float64(kind.Mailbox))
		emitGauge("trestle_actor_effects", "Effects in flight.", float64(kind.Effects))
		emitCounter("trestle_actor_restarts_total", "Restarts after a panic.", float64(kind.Restarts))
		emitCounter("trestle_actor_messages_total", "Messages handled.", float64(kind.Processed))
		emitCounter("trestle_actor_dropped_messages_total", "Messages sent and not delivered.", float64(kind.Dropped))
		emitCounter("trestle_actor_handling_seconds_total", "Time spent in handlers.", kind.TotalHandlerTime.Seconds())
	}
}

func (w metricWriter) writeMembers(committee []health.Member) {
	lastVote := w.newGauge("trestle_member_last_vote_timestamp_seconds",
		"When a signature last proved that a member votes; 0 if none has since the start.", "member")
	silent := w.newGauge("trestle_member_silent", "1 if the member missed a transfer and has not voted since.",
		"member")
	for _, member := range committee {
		lastVote(float64(max(member.LastVote.Unix(), 0)), member.Address.Hex())
		silent(boolToFloat(member.IsSilent), member.Address.Hex())
	}
}

func (w metricWriter) writeNetwork(n Network, now time.Time) {
	emitGauge := func(name, help string, value float64) { w.newGauge(name, help, "network")(value, n.Name) }
	emitGauge("trestle_source_up", "1 if the source's last scan succeeded.", boolToFloat(n.LastError == ""))
	emitGauge("trestle_source_paused", "1 if the node operator has paused the source.",
		boolToFloat(n.Source.PauseReason != ""))
	emitGauge("trestle_source_halted", "1 if a final block was replaced and the source has not been resumed.",
		boolToFloat(n.Source.Halt != nil))
	emitGauge("trestle_source_lag_blocks", "Final blocks that are still unread.", float64(n.Lag))
	emitGauge("trestle_source_gap_blocks", "Blocks below the cursor that are still to be scanned.",
		float64(n.Source.Gaps.Size()))
	emitGauge("trestle_source_missing_dispatches", "Dispatches that the Mailbox counted and no scan has found.",
		float64(n.Source.MissingDispatches))
	emitGauge("trestle_source_final_age_seconds", "Age of the newest final block.",
		getFinalBlockAge(n.Source, now).Seconds())
	emitGauge("trestle_routes", "Routes that start on the network.", float64(n.RouteCount))
	emitGauge("trestle_undelivered_transfers", "Verified transfers that are not finally delivered.",
		float64(n.TransferCounts.Undelivered))
	emitGauge("trestle_unattested_transfers", "Undelivered transfers without a current attestation.",
		float64(n.TransferCounts.Unattested))
	emitGauge("trestle_watched_deliveries", "Final deliveries that are watched for reorgs.",
		float64(n.TransferCounts.Watched))
	emitGauge("trestle_unusable_routes", "Routes whose destination router was never usable.",
		float64(n.TransferCounts.UnusableRoutes))
	emitGauge("trestle_unusable_route_transfers", "Transfers kept on unusable routes.",
		float64(n.TransferCounts.UnusableTransfers))
	emitGauge("trestle_oldest_unattested_age_seconds",
		"Age of the oldest unattested or journalled transfer, without those of blocked routes; 0 if none.",
		getAge(n.TransferCounts.OldestUnattested, now).Seconds())
	emitGauge("trestle_oldest_undelivered_age_seconds", "Age of the oldest transfer without a delivery; 0 if none.",
		getAge(n.TransferCounts.OldestUndelivered, now).Seconds())
	emitGauge("trestle_blocked_transfers", "Unattested or journalled transfers on routes that are stopped or faulty.",
		float64(n.TransferCounts.Blocked))
	emitGauge("trestle_stopped_routes", "Routes that are paused or cannot be scanned.", float64(n.StoppedRouteCount))
	emitGauge("trestle_source_too_few_providers", "1 if the source's transfers wait because too few providers respond.",
		boolToFloat(n.ProviderShortage != ""))
	emitGauge("trestle_journal_records", "Operations waiting in retry journals.", float64(n.TransferCounts.Journal))
	emitGauge("trestle_held_votes", "Votes held for messages that our own evidence does not support yet.",
		float64(n.TransferCounts.PendingVotes))
}

func (w metricWriter) writeValidatorSet(n Network) {
	emitGauge := func(name, help string, value float64) { w.newGauge(name, help, "network")(value, n.Name) }
	emitGauge("trestle_validator_set_id", "The current validator set; 0 until it is read.", float64(n.SetID))
	emitGauge("trestle_validator_set_members", "Members of the current validator set.", float64(len(n.Members)))
	if n.SetID == 0 {
		return
	}
	emitGauge("trestle_validator_set_absent_members",
		"Silent members, and this validator if it is listed and cannot sign.",
		float64(n.AbsentCount))
	emitGauge("trestle_quorum_margin", "Further absences that would leave a quorum; negative if none can form.",
		float64(n.QuorumMargin))
	emitGauge("trestle_quorum_lost", "1 if transfers to the network wait and too many members are absent.",
		boolToFloat(n.isQuorumLost()))
	if n.Membership != health.MembershipUnknown {
		canSign := w.newGauge("trestle_validator_can_sign",
			"1 if this validator is a staked member of the set, under its BLS key.", "network", "membership")
		canSign(boolToFloat(n.Membership == health.MembershipActive), n.Name, string(n.Membership))
	}
}

func (w metricWriter) writePayments(n Network) {
	delivered := w.newCounter("trestle_deliveries_total", "Messages that this worker delivered.", "network")
	delivered(float64(n.Delivery.Delivered), n.Name)
	failing := w.newGauge("trestle_deliveries_failing", "Messages whose automatic delivery fails.", "network")
	failing(float64(n.Delivery.Failing), n.Name)
	for _, account := range n.Accounts {
		emitGauge := func(name, help string, value float64) {
			w.newGauge(name, help, "network", "purse")(value, n.Name, string(account.AccountRole))
		}
		emitGauge("trestle_account_balance_low", "1 if the account's balance is under delivery.low_balance.",
			boolToFloat(account.IsBalanceLow))
		emitGauge("trestle_account_stuck", "1 if a transaction has waited for a block for over a retry interval.",
			boolToFloat(account.IsStuck))
	}
}

func (w metricWriter) writeEndpoint(r messages.ReaderSummary) {
	emitGauge := func(name, help string, value float64) {
		w.newGauge(name, help, "network", "endpoint", "operator")(value, r.Network, r.Endpoint, r.Provider)
	}
	emitGauge("trestle_endpoint_up", "0 while the endpoint is failing.", boolToFloat(r.LastError == ""))
	emitGauge("trestle_endpoint_doubted", "1 while the endpoint is demoted: lagging, slow or contradicted.",
		boolToFloat(r.Demotion != ""))
	emitGauge("trestle_endpoint_quota_spent", "1 if the provider says that the API key's quota is exhausted.",
		boolToFloat(r.IsQuotaExhausted))
	emitGauge("trestle_endpoint_lag_blocks", "Blocks by which its final head trailed the other providers'.",
		float64(r.Lag))
}
