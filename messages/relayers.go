package messages

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// Direction is the direction of a route relative to the hub.
type Direction string

// The directions.
const (
	SpokeToHub Direction = "spoke-to-hub"
	HubToSpoke Direction = "hub-to-spoke"
)

// Directions lists both directions.
func Directions() []Direction { return []Direction{SpokeToHub, HubToSpoke} }

// RelayersPath is the address of the supervisor of the registry and discovery actors.
const RelayersPath = WorkerPath + "/relayers"

// RegistryPath is the address of a relayer registry.
func RegistryPath(name string) string { return RelayersPath + "/registry/" + name }

// DiscoveryPath is the address of a direction's discovery actor.
func DiscoveryPath(direction Direction) string {
	return RelayersPath + "/discovery/" + string(direction)
}

// RelayerList is the state of one chain's relayer contract at one block.
type RelayerList struct {
	// Relayers is sorted, and omits the addresses whose relayer flag in the contract is false.
	Relayers  []common.Address `json:"relayers"`
	Threshold uint64           `json:"threshold"`
	Contract  string           `json:"contract"`
	Block     uint64           `json:"block"`
	StateRoot string           `json:"stateRoot,omitempty"`
}

// RelayerSnapshot holds both chains' lists from one refresh.
type RelayerSnapshot struct {
	EVM    RelayerList `json:"evm"`
	Casper RelayerList `json:"casper"`
	// Members are on both lists.
	Members []common.Address `json:"members"`
	// Threshold is the lower of the two.
	Threshold uint64   `json:"threshold"`
	Warnings  []string `json:"warnings,omitempty"`
}

// NewRelayerSnapshot intersects the two lists, and adds a warning for each unsafe threshold.
func NewRelayerSnapshot(evm, casper RelayerList) *RelayerSnapshot {
	s := &RelayerSnapshot{
		EVM: evm, Casper: casper, Members: []common.Address{}, Threshold: min(evm.Threshold, casper.Threshold),
	}
	for _, relayer := range evm.Relayers {
		if slices.Contains(casper.Relayers, relayer) {
			s.Members = append(s.Members, relayer)
		}
	}
	// Members is a subset of each list, so this also finds an effective threshold that is not a majority.
	for i, list := range []RelayerList{evm, casper} {
		if listedCount := uint64(len(list.Relayers)); list.Threshold <= listedCount/2 {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the %s threshold, %d of %d, is not a majority",
				[]string{"EVM", "Casper"}[i], list.Threshold, listedCount))
		}
	}
	if s.Threshold > uint64(len(s.Members)) {
		s.Warnings = append(s.Warnings, fmt.Sprintf("the threshold is %d, but both chains list only %d",
			s.Threshold, len(s.Members)))
	}
	return s
}

// ListFailure is a failed read of a relayer contract. Every field is safe to show.
type ListFailure struct {
	// Chain is "evm" or "casper".
	Chain         string `json:"chain"`
	Stage         string `json:"stage"`
	Method        string `json:"method"`
	EndpointLabel string `json:"endpointLabel"`
	Kind          string `json:"kind"`
	Class         string `json:"class"`
	HTTPStatus    int    `json:"httpStatus,omitempty"`
	RPCCode       int    `json:"rpcCode,omitempty"`
	ElapsedMs     int64  `json:"elapsedMs"`
	TimeoutMs     int64  `json:"timeout"`
	// Detail is a text written by Trestle, or the decoded reason of a revert.
	Detail string   `json:"detail,omitempty"`
	Causes []string `json:"causes,omitempty"`
}

// LogValue returns the fields that are set, under their JSON names.
func (f *ListFailure) LogValue() slog.Value {
	attrs := []slog.Attr{
		slog.String("chain", f.Chain), slog.String("stage", f.Stage), slog.String("method", f.Method),
		slog.String("endpointLabel", f.EndpointLabel), slog.String("kind", f.Kind), slog.String("class", f.Class),
		slog.Int("httpStatus", f.HTTPStatus), slog.Int("rpcCode", f.RPCCode),
		slog.Int64("elapsedMs", f.ElapsedMs), slog.Int64("timeout", f.TimeoutMs),
		slog.String("causes", strings.Join(f.Causes, ",")), slog.String("detail", f.Detail),
	}
	return slog.GroupValue(slices.DeleteFunc(attrs, func(a slog.Attr) bool {
		return a.Value.String() == "" || a.Value.String() == "0" && a.Key != "elapsedMs"
	})...)
}

func (f *ListFailure) Error() string {
	text := "cannot read the relayer contract:"
	for _, attr := range f.LogValue().Group() {
		if attr.Key == "detail" {
			return fmt.Sprintf("%s detail=%q", text, f.Detail)
		}
		text += " " + attr.String()
	}
	return text
}

// ErrInvalidated fails the requests that waited for a refresh during which the registry was invalidated.
var ErrInvalidated = errors.New("the relayer registry was invalidated during the refresh")

// RetainRegistry keeps a registry's refresh timer set until the actor at the path Holder stops.
type RetainRegistry struct{ Holder string }

// AwaitStop is a request that its recipient never replies to, so that it fails when that actor stops.
type AwaitStop struct{ Returns[Done] }

// InvalidateRegistry makes a registry drop its snapshot and discard the result of the refresh in flight.
type InvalidateRegistry struct{ Returns[Done] }

// RefreshMode selects whether a GetAuthorization request may start a refresh, and whether it waits for one.
type RefreshMode int

const (
	// RefreshNever returns the current snapshot without a refresh.
	RefreshNever RefreshMode = iota
	// RefreshIfDue waits for the refresh in flight, and starts none that is not due.
	RefreshIfDue
	// RefreshOnIngress may retry a failed refresh early. It waits only if there is no snapshot to serve.
	RefreshOnIngress
	// RefreshAlways waits for the refresh in flight, or starts one.
	RefreshAlways
)

// GetAuthorization requests a registry's snapshot.
type GetAuthorization struct {
	Returns[Authorization]
	RefreshMode RefreshMode
}

// Authorization is a registry's state at one moment.
type Authorization struct {
	// Snapshot is from the last successful refresh, or nil. If IsExpired, it authorizes no relayer.
	Snapshot  *RelayerSnapshot `json:"snapshot"`
	AgeMs     int64            `json:"ageMs"`
	IsExpired bool             `json:"expired"`
	// Failures are those of the last refresh, at most one for each chain.
	Failures []*ListFailure `json:"failures,omitempty"`
}

// Age returns the time since the last successful refresh.
func (a Authorization) Age() time.Duration { return time.Duration(a.AgeMs) * time.Millisecond }

// IsServing reports whether the snapshot may be used for authorization.
func (a Authorization) IsServing() bool { return a.Snapshot != nil && !a.IsExpired }

// IsListed reports whether the snapshot has address, even if it is expired.
func (a Authorization) IsListed(address common.Address) bool {
	return a.Snapshot != nil && slices.Contains(a.Snapshot.Members, address)
}

// IsAuthorized reports whether address is an authorized relayer.
func (a Authorization) IsAuthorized(address common.Address) bool {
	return a.IsServing() && a.IsListed(address)
}

// RegistrySummary is a relayer registry's state.
type RegistrySummary struct {
	Members   int    `json:"members"`
	Threshold uint64 `json:"threshold"`
	// RefreshedAt is when the snapshot was taken; zero if there is none.
	RefreshedAt  time.Time `json:"refreshed,omitzero"`
	Generation   uint64    `json:"generation"`
	Holders      int       `json:"holders"`
	IsRefreshing bool      `json:"refreshing"`
	Successes    uint64    `json:"successes"`
	// Failures counts failed reads by "chain/stage".
	Failures  map[string]uint64 `json:"failures,omitempty"`
	LastError string            `json:"trouble,omitempty"`
}

func (s RegistrySummary) String() string {
	if s.RefreshedAt.IsZero() {
		return formatSummary(s.LastError, "no snapshot, so nobody is admitted")
	}
	return formatSummary(s.LastError, "%d relayers, threshold %d, read at %s",
		s.Members, s.Threshold, s.RefreshedAt.UTC().Format(time.RFC3339))
}

// RelayerPeer is a configured relayer endpoint, as a discovery actor reports it.
type RelayerPeer struct {
	Label string `json:"label"`
	// Address is the authorized address that the endpoint proved. If it is zero, the endpoint is sent nothing.
	Address   common.Address `json:"address,omitzero"`
	Queued    int            `json:"queued"`
	Sent      uint64         `json:"sent"`
	Dropped   uint64         `json:"dropped"`
	LastError string         `json:"trouble,omitempty"`
}

// IsAuthenticated reports whether the endpoint is sent attestations.
func (p RelayerPeer) IsAuthenticated() bool { return p.Address != common.Address{} }

// DiscoverySummary is a discovery actor's state.
type DiscoverySummary struct {
	Peers []RelayerPeer `json:"peers"`
	// SnapshotAgeMs is the age of the registry's snapshot at the last tick.
	SnapshotAgeMs int64  `json:"snapshotAgeMs"`
	LastError     string `json:"trouble,omitempty"`
}

// CountAuthenticated counts the endpoints that are sent attestations.
func (s DiscoverySummary) CountAuthenticated() (n int) {
	for _, peer := range s.Peers {
		if peer.IsAuthenticated() {
			n++
		}
	}
	return n
}

func (s DiscoverySummary) String() string {
	return formatSummary(s.LastError, "%d of %d relayer endpoints authenticated", s.CountAuthenticated(), len(s.Peers))
}
