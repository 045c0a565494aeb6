package messages

import (
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// Observation is a candidate and the providers that reported it.
type Observation struct {
	Candidate Candidate
	// Reporters are the providers whose scans returned the candidate. It is empty for a hint.
	Reporters []string
	// TxHashHint is the transaction that a client or a peer named for a candidate without a TxHash, or zero.
	//
	// SECURITY: it is untrusted, and only says which receipt to read first. It is separate from Candidate.TxHash,
	// with which a candidate can be refuted, and is never stored.
	TxHashHint common.Hash
}

// Examine submits candidates to a route's signing path. Scans, retries, client requests and peer votes all use it.
// The reply has one Outcome per observation, in order.
type Examine struct {
	Returns[[]Outcome]
	Observations []Observation
	// SetID is the validator set of a peer's vote, or 0. A known transfer is processed again if SetID is newer than
	// the set of its payload.
	SetID uint64
	// ISM is the ISM of that vote. A delivered transfer is processed again if ISM differs from the recorded one.
	ISM common.Address
	// Force reads the destination even for a transfer whose outcome is cached. It skips no signing precondition.
	Force bool
	// IsBackground queues the request with the route's periodic reprocessing, where it delays no new transfer.
	IsBackground bool
}

// Outcome is the result of examining one candidate. The verdict Verified means that the message is stored with its
// evidence, or is finally delivered.
type Outcome struct {
	Verdict Verdict
	Reason  Reason
	// IsRedundant is true if the chains were read and the message was already delivered or signed. Anyone can submit
	// such messages repeatedly, so they count against the rate limit as invalid ones do.
	IsRedundant bool
	// EvidenceBlock is the source block of the message's evidence, or 0 if there is no evidence.
	EvidenceBlock uint64
	// ProvenTxHash is the transaction of that evidence. It may be zero for a finally delivered message.
	ProvenTxHash common.Hash
}

// IsRefundable reports whether the candidate was valid, and was either useful or answered without an RPC call.
func (o Outcome) IsRefundable() bool { return o.Verdict == Verified && !o.IsRedundant }

// ReprocessPending makes a route reprocess its undelivered transfers now.
type ReprocessPending struct{}

// GetTransferStatus requests a route's status of one message.
type GetTransferStatus struct {
	Returns[TransferStatus]
	MessageID common.Hash
}

// TransferStatus is the reply to GetTransferStatus.
type TransferStatus struct {
	// IsOpen is true if the transfer is stored and not finally delivered.
	IsOpen   bool
	Block    uint64
	Delivery Delivery
	// UnsignedReason is the reason why this validator has no vote under the current set.
	UnsignedReason Reason
	// Usability is the route's usability.
	Usability Usability
}

// BatchState is the step that a route's signing batch is waiting in.
type BatchState uint8

// The states of a signing batch, in order. A batch skips the steps that it does not need, and returns to
// BatchCheckingEligibility after BatchConfirmingBlocks.
const (
	// BatchIdle means that no batch is running.
	BatchIdle BatchState = iota
	// BatchCheckingRoute waits for the route's status from the source actor.
	BatchCheckingRoute
	// BatchFetchingChainState waits for the evidence, the destination's state and the hub's sync state.
	BatchFetchingChainState
	// BatchCheckingEligibility waits for the members' eligibility from the hub actor.
	BatchCheckingEligibility
	// BatchConfirmingBlocks waits for the providers to confirm the blocks of stored evidence.
	BatchConfirmingBlocks
	// BatchRecheckingRoute waits for the route's status, the last read before signing.
	BatchRecheckingRoute
	// BatchCommitting waits for the effect that signs and stores.
	BatchCommitting
)

func (s BatchState) String() string {
	return [...]string{
		"idle", "checking-route", "fetching-chain-state", "checking-eligibility", "confirming-blocks",
		"rechecking-route", "committing",
	}[s]
}

// MarshalText encodes the state as its name.
func (s BatchState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// RouteSummary is a route actor's state.
type RouteSummary struct {
	Usability Usability `json:"state"`
	// Batch and BackgroundBatch are the states of the route's two signing batches. JSON omits BatchIdle.
	Batch           BatchState `json:"batch,omitzero"`
	BackgroundBatch BatchState `json:"backgroundBatch,omitzero"`
	Open            int        `json:"open"`
	// Watched counts the final deliveries that a reorg could still undo.
	Watched int `json:"watched"`
	// Unattested is 0 on an unusable route.
	Unattested int `json:"unattested"`
	// OldestUnattested is when the oldest unattested transfer was first verified.
	OldestUnattested time.Time `json:"oldestUnattested,omitzero"`
	// OldestUndelivered is when the oldest transfer without a delivery was first verified; zero on an unusable route.
	OldestUndelivered time.Time `json:"oldestUndelivered,omitzero"`
	// HasRouterFault is true if the last read of the destination agreed on its validator set, but on no ISM of the
	// route's router or on no delivery state. Whoever registered the route can cause that.
	HasRouterFault bool   `json:"routerFault,omitempty"`
	LastError      Reason `json:"trouble,omitempty"`
}

func (s RouteSummary) String() string {
	if s.Usability == Unusable {
		return formatSummary("", "%s, %d transfers kept", s.Usability, s.Open)
	}
	var batches string
	if s.Batch != BatchIdle {
		batches += ", batch " + s.Batch.String()
	}
	if s.BackgroundBatch != BatchIdle {
		batches += ", background batch " + s.BackgroundBatch.String()
	}
	return formatSummary(s.LastError.String(), "%d undelivered, %d unattested%s", s.Open, s.Unattested, batches)
}

// VerifyTransfers requests a network's evidence actor to verify candidates at independent providers.
type VerifyTransfers struct {
	Returns[[]VerificationResult]
	Route        Route
	Observations []Observation
	// IsBackground gives the reads a lower priority than those of new transfers.
	IsBackground bool
}

// VerificationResult is the result for one candidate under the agreement rule, with each provider's own result.
type VerificationResult struct {
	CheckResult[Evidence]
	ProviderResults []ProviderResult
}

// ProviderResult is one provider's result for a candidate.
type ProviderResult struct {
	Provider string  `json:"operator"`
	Verdict  Verdict `json:"verdict"`
	Reason   Reason  `json:"reason,omitempty"`
	// IsContradicted is true if the provider contradicted the combined result.
	IsContradicted bool `json:"dissents,omitempty"`
	// IsCorroborating is true if the provider lacks the receipt, but returned the block's hash and the fee's
	// allocation.
	IsCorroborating bool `json:"corroborates,omitempty"`
}

// HintVerified tells a source actor that one evidence read has verified hints, the newest of them in Block.
type HintVerified struct{ Block uint64 }

// FindTransaction requests from an evidence actor the operations that any provider reports in transaction Hash.
type FindTransaction struct {
	Returns[[]Candidate]
	Hash common.Hash
}

// GetDestinationState requests a destination's current validator set, the ISM of Router, and the delivery state of
// Messages.
type GetDestinationState struct {
	Returns[DestinationState]
	Route    xita.RouteKey
	Router   common.Address
	Messages []common.Hash
	// IsBackground reads at background priority, after a short delay in which other routes can join the read.
	IsBackground bool
}

// DestinationState holds only the values that satisfy the agreement rule. Without agreement, ISM is zero and a
// delivery is DeliveryUnknown.
type DestinationState struct {
	Set     ValidatorSet
	Mailbox common.Address
	ISM     common.Address
	// IsUnbound is true if the providers agree that the router has no Mailbox and ISM that match the policy.
	IsUnbound  bool
	Deliveries []Delivery
	// Logs has the same indexes as Deliveries. A log is zero unless the message is delivered and a recent scan reported
	// it.
	Logs []DeliveryLog
}

// Invalidates reports whether payload is for another set or ISM than those of s. An unknown value invalidates nothing.
func (s DestinationState) Invalidates(payload xita.DirectMessage) bool {
	return s.Set.ID != 0 && s.Set.ID != payload.SetID || s.ISM != common.Address{} && s.ISM != payload.DestinationISM
}

// GetValidatorSet requests a destination's current set. A read that ended less than MaxAge ago is reused.
type GetValidatorSet struct {
	Returns[ValidatorSet]
	MaxAge time.Duration
}

// GetCachedDestinationState requests a destination's last read, and causes no RPC call. The reply has no deliveries,
// and no ISM if Router was never read.
type GetCachedDestinationState struct {
	Returns[DestinationState]
	Router common.Address
}

// DestinationSummary is a destination actor's state.
type DestinationSummary struct {
	Network   string       `json:"network"`
	Set       ValidatorSet `json:"-"`
	SetID     uint64       `json:"setId"`
	ReadAt    time.Time    `json:"read,omitzero"`
	LastError string       `json:"trouble,omitempty"`
}

func (s DestinationSummary) String() string {
	return formatSummary(s.LastError, "set %d, %d members", s.SetID, len(s.Set.Members))
}

// HubHead notifies the hub actor of a head that the hub's scan has just read.
type HubHead struct{ Block Block }

// GetEligibility requests the sync state of the hub's nodes and the eligibility of Members.
type GetEligibility struct {
	Returns[Eligibility]
	Members []Member
	// BypassCache requires a read that starts after the request.
	BypassCache bool
}

// Eligibility is the reply to GetEligibility. Eligible has the same indexes as the request's Members.
type Eligibility struct {
	InSync   bool
	Eligible []bool
}

// HubSummary is the hub actor's state.
type HubSummary struct {
	Head Block `json:"head"`
	// Skew is how far the local clock was ahead of Head when it was read.
	Skew time.Duration `json:"skewNanos"`
	// Stakes is the number of cached stakes.
	Stakes int `json:"stakes"`
	// IsUnstaked is true if the nodes last agreed that this validator's BLS key has no active stake.
	IsUnstaked bool   `json:"unstaked,omitempty"`
	LastError  string `json:"trouble,omitempty"`
}

func (s HubSummary) String() string {
	return formatSummary(s.LastError, "head %d, %s old", s.Head.Number, s.Skew.Round(time.Second))
}
