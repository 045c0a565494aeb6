package ops

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/health"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/history"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// View reads one running worker.
type View struct {
	Worker   *worker.Worker
	Recorder *Recorder
	DB       *kv.Pebble
	Peers    func() []p2p.PeerInfo
	// LastReload returns the result of the latest reload. It may be nil.
	LastReload func() ReloadResult
}

// Status is a snapshot of the whole worker.
type Status struct {
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	Now     time.Time `json:"now"`
	// Validator is zero for an observer.
	Validator    common.Address `json:"validator,omitzero"`
	PolicyDigest common.Hash    `json:"policyDigest"`
	Readiness
	Hub      messages.HubSummary `json:"hub"`
	Networks []Network           `json:"networks"`
	// Committee has each member of any set once, the silent ones first.
	Committee []health.Member `json:"committee"`
	Peers     []p2p.PeerInfo  `json:"peers"`
	Store     Store           `json:"store"`
	Transfers []Transfer      `json:"transfers"`
	// LastReload is zero until the first reload.
	LastReload ReloadResult `json:"lastReload,omitzero"`

	// Kinds holds the actor totals, by actor kind.
	Kinds              map[string]*ActorTotals `json:"actors"`
	isKeyUsedElsewhere bool
}

// Network is one chain, as a source and as a destination.
type Network struct {
	Name   string                 `json:"name"`
	Domain uint32                 `json:"domain"`
	IsHub  bool                   `json:"hub"`
	Source messages.SourceSummary `json:"source"`
	// LastError is why the source cannot be scanned now.
	LastError string `json:"trouble,omitempty"`
	// ProviderShortage describes which provider the source's transfers wait for, if too few endpoints work.
	ProviderShortage string `json:"providerShortage,omitempty"`
	// Lag is the number of unscanned blocks up to the last known final block. It is outdated while LastError is set.
	Lag        uint64 `json:"lag"`
	RouteCount int    `json:"routes"`
	// LaggingRouteCount is the number of routes that are paused, unverified or catching up.
	LaggingRouteCount int `json:"behind"`
	// StoppedRouteCount is the number of those that are paused, or that cannot be scanned.
	StoppedRouteCount int                      `json:"stoppedRoutes"`
	Endpoints         []messages.ReaderSummary `json:"endpoints"`
	// Agreement describes which providers must agree, and how many could forge a transfer or stop signing.
	Agreement      agreement.Summary `json:"agreement"`
	TransferCounts TransferCounts    `json:"work"`
	// Accounts are those that the worker pays from.
	Accounts []messages.SenderSummary `json:"accounts,omitempty"`
	Delivery messages.DeliverySummary `json:"delivery,omitzero"`

	// Committee is the state of the network's validator set.
	health.Committee
	// InboundUnattested counts the unattested transfers to this network, without those of blocked routes.
	InboundUnattested int `json:"inboundUnattested"`
}

// Store is the database's size and health.
type Store struct {
	Bytes     uint64 `json:"bytes"`
	FreeBytes uint64 `json:"freeBytes"`
	LastError string `json:"trouble,omitempty"`
}

// ActorTotals sums the counters of all actors of one kind.
type ActorTotals struct {
	Actors           int           `json:"actors"`
	Mailbox          int           `json:"mailbox"`
	Effects          int           `json:"effects"`
	Restarts         uint64        `json:"restarts"`
	Processed        uint64        `json:"processed"`
	Dropped          uint64        `json:"dropped"`
	TotalHandlerTime time.Duration `json:"handledNanos"`
}

// GetStatus returns the worker's status, with its newest transfers.
func (v View) GetStatus() Status {
	s := v.getActorStatus()
	var err error
	s.Transfers, err = listRecentTransfers(history.NewReader(v.Worker))
	if err != nil {
		s.Warnings = append(s.Warnings, "history: it cannot be read: "+err.Error())
	}
	return s
}

// getActorStatus builds a Status without Transfers, in one pass over the actors' published state. An actor that has not
// started contributes its zero summary.
func (v View) getActorStatus() Status {
	policy, self := v.Worker.Policy(), v.Worker.Self().Address
	s := Status{
		Version:            cli.Version(),
		Started:            v.Recorder.startedAt,
		Now:                time.Now(),
		Validator:          self,
		PolicyDigest:       policy.Digest(),
		Peers:              append([]p2p.PeerInfo{}, v.Peers()...),
		Store:              v.getStoreStatus(),
		LastReload:         v.getLastReload(),
		Kinds:              map[string]*ActorTotals{},
		isKeyUsedElsewhere: v.Recorder.hasDetectedKeyUseElsewhere(),
	}
	s.Hub, _ = worker.Summary[messages.HubSummary](v.Worker, messages.HubPath)
	connectedAt := map[common.Address]time.Time{}
	for _, peer := range s.Peers {
		connectedAt[peer.Address] = peer.ConnectedAt
	}
	for i, source := range v.Worker.Sources() {
		network := v.getNetworkStatus(policy.Networks[i], source, s.Now)
		inputs := v.Worker.GetCommitteeInputs(policy.Networks[i], connectedAt, s.Now)
		network.Committee = v.Recorder.evaluateCommittee(inputs)
		s.Networks = append(s.Networks, network)
	}
	s.Committee = mergeMembers(s.Networks)
	var report readinessReport
	for actor := range v.Worker.System().Statuses("") {
		s.addActor(actor)
		addTransferCounts(s.Networks, actor, v.getRouteSummary)
		report.checkActor(actor)
	}
	s.Readiness = report.checkWorker(s)
	return s
}

func (v View) getStoreStatus() (store Store) {
	usage, err := v.DB.DiskUsage()
	if err := cmp.Or(v.DB.Err(), err); err != nil {
		store.LastError = err.Error()
	}
	store.Bytes, store.FreeBytes = usage.Store, usage.Free
	return store
}

func (v View) getNetworkStatus(network chains.Network, source messages.SourceSummary, now time.Time) Network {
	rule := agreement.NewRule(v.Worker.Policy(), network)
	n := Network{
		Name:              network.Name,
		Domain:            network.Domain,
		IsHub:             network.Name == v.Worker.Policy().Hub,
		Source:            source,
		LastError:         health.DescribeSourceError(v.Worker.Intervals(), source, now),
		Lag:               source.Lag(source.Cursor),
		RouteCount:        len(source.Routes),
		LaggingRouteCount: len(source.LaggingRoutes),
		Agreement:         rule.Summarize(),
	}
	for _, route := range source.LaggingRoutes {
		if route.LastError != "" {
			n.StoppedRouteCount++
		}
	}
	n.Delivery, _ = worker.Summary[messages.DeliverySummary](v.Worker, messages.DeliveryPath(network.Name))
	for _, role := range []messages.AccountRole{messages.AccountValidator, messages.AccountDelivery} {
		if account, found := worker.Summary[messages.SenderSummary](v.Worker,
			messages.SenderPath(network.Name, role)); found {
			n.Accounts = append(n.Accounts, account)
		}
	}
	for _, endpoint := range network.Endpoints {
		reader, _ := v.Worker.System().Status(messages.ReaderPath(network.Name, endpoint.Label))
		summary, isStarted := reader.Summary.(messages.ReaderSummary)
		if !isStarted || reader.State != supervisor.StateRunning {
			summary.LastError, summary.FailureCause = "reader not running", "its reader actor is not running"
		}
		summary.Network, summary.Endpoint, summary.Provider = network.Name, endpoint.Label, endpoint.Provider
		n.Endpoints = append(n.Endpoints, summary)
	}
	if n.LastError != "" && source.PauseReason == "" && source.Halt == nil {
		n.ProviderShortage = describeProviderShortage(rule, n)
	}
	return n
}

// mergeMembers returns each member of any of networks once, silent members first.
func mergeMembers(networks []Network) []health.Member {
	byAddress := map[common.Address]health.Member{}
	for _, network := range networks {
		for _, member := range network.Members {
			if !byAddress[member.Address].IsSilent {
				byAddress[member.Address] = member
			}
		}
	}
	members := slices.AppendSeq([]health.Member{}, maps.Values(byAddress))
	slices.SortFunc(members, func(a, b health.Member) int {
		return cmp.Or(cmp.Compare(boolToFloat(b.IsSilent), boolToFloat(a.IsSilent)), a.Address.Cmp(b.Address))
	})
	return members
}

func (s *Status) addActor(actor supervisor.Status) {
	totals := s.Kinds[actor.Kind]
	if totals == nil {
		totals = &ActorTotals{}
		s.Kinds[actor.Kind] = totals
	}
	totals.Actors++
	totals.Mailbox += actor.Mailbox
	totals.Effects += actor.Effects
	totals.Restarts += actor.Restarts
	totals.Processed += actor.Processed
	totals.Dropped += actor.Dropped
	totals.TotalHandlerTime += actor.TotalHandlerTime
}
