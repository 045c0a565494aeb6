package messages

import "time"

// The states of a route and of the worker in an IndexerStatus.
const (
	StateOK          = "ok"
	StateCatchingUp  = "catching-up"
	StateUnavailable = "unavailable"
	StateStalled     = "stalled"
	StateDegraded    = "degraded"
)

// IndexerStatus is XITA's health snapshot, schema 2. The file on disk has no State.
type IndexerStatus struct {
	Version      int           `json:"version"`
	UpdatedUnix  int64         `json:"updatedUnix"`
	WorkerAlive  bool          `json:"workerAlive"`
	State        string        `json:"state,omitempty"`
	Routes       []RouteHealth `json:"routes"`
	RPCProviders []RPCProvider `json:"rpcProviders"`
}

// ProviderState is the health of an RPCProvider.
type ProviderState string

// The states of an RPCProvider.
const (
	// ProviderUnknown is the state of an endpoint that has not been read yet.
	ProviderUnknown  ProviderState = "unknown"
	ProviderHealthy  ProviderState = "healthy"
	ProviderDegraded ProviderState = "degraded"
	ProviderCooldown ProviderState = "cooldown"
)

// ProviderRole says who configured an RPCProvider.
type ProviderRole string

// The roles: the node operator's own endpoint, and one of the policy.
const (
	ProviderOwn    ProviderRole = "own"
	ProviderPublic ProviderRole = "public"
)

// RPCProvider is one endpoint in an IndexerStatus.
type RPCProvider struct {
	ChainID uint64 `json:"chainId"`
	// Host is the endpoint's label.
	//
	// SECURITY: it is never the URL's host, which may contain an API key or name a private machine.
	Host              string        `json:"host"`
	Operator          string        `json:"operator"`
	Role              ProviderRole  `json:"role"`
	State             ProviderState `json:"state"`
	ObservedUnix      int64         `json:"observedUnix"`
	CooldownUntilUnix int64         `json:"cooldownUntilUnix,omitempty"`
}

// RouteHealth is one route of an IndexerStatus. An unknown number is zero, and its Known flag is false.
type RouteHealth struct {
	Route                  string `json:"route"`
	Source                 string `json:"source"`
	Destination            string `json:"destination"`
	State                  string `json:"state"`
	SourceHead             uint64 `json:"sourceHead"`
	ScanCursor             uint64 `json:"scanCursor"`
	BlockLag               uint64 `json:"blockLag"`
	SourceHeadKnown        bool   `json:"sourceHeadKnown"`
	ScanCursorKnown        bool   `json:"scanCursorKnown"`
	LastSuccessfulScanUnix int64  `json:"lastSuccessfulScanUnix,omitempty"`
	UpdatedUnix            int64  `json:"updatedUnix"`
	Error                  string `json:"error,omitempty"`
}

// HealthSummary is the health actor's state.
type HealthSummary struct {
	Heartbeat time.Time `json:"heartbeat"`
	LastError string    `json:"trouble,omitempty"`
}

func (s HealthSummary) String() string {
	return formatSummary(s.LastError, "heartbeat at %s", s.Heartbeat.UTC().Format(time.TimeOnly))
}
