package messages

import (
	"errors"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// MaxValidity is the longest validity period of a membership request or a fee proposal.
const MaxValidity = 10 * time.Minute

// RetentionPeriod is how long a command's result, and an expired proposal, stay in the store.
const RetentionPeriod = 7 * 24 * time.Hour

// Action identifies what a command does.
type Action string

// The actions, each of which submits a transaction.
const (
	ActionJoin       Action = "join"
	ActionLeave      Action = "leave"
	ActionExecuteFee Action = "execute-fee"
)

// CommandStage is a command's durable progress.
type CommandStage string

// A command is persisted once it is durable, and pending from the moment that a transaction may exist.
const (
	CommandPersisted CommandStage = "admitted"
	CommandPending   CommandStage = "pending"
	CommandDone      CommandStage = "done"
)

// CommandState is what an unfinished command is doing or waiting for. Unlike its stage, it is not stored.
type CommandState string

const (
	// CommandPersisting waits for the first write of the command's record.
	CommandPersisting CommandState = "persisting"
	// CommandEvaluating reads the chain, signs or stores, to prepare the next step.
	CommandEvaluating CommandState = "evaluating"
	// CommandAwaitingVotes has published a membership request that has no quorum yet.
	CommandAwaitingVotes CommandState = "awaiting-votes"
	// CommandAwaitingInclusion waits for the sender to report on the command's transaction.
	CommandAwaitingInclusion CommandState = "awaiting-inclusion"
	// CommandAwaitingState waits for the providers to report the state after a mined transaction.
	CommandAwaitingState CommandState = "awaiting-state"
	// CommandBackingOff waits to repeat a step after a transient error.
	CommandBackingOff CommandState = "backing-off"
	// CommandFinishing waits for the write of the command's result.
	CommandFinishing CommandState = "finishing"
)

// CommandSummary describes an unfinished command in its actor's summary.
type CommandSummary struct {
	Action  Action       `json:"action"`
	Network string       `json:"network"`
	State   CommandState `json:"state"`
}

// formatCommands returns commands as a suffix of a summary line.
func formatCommands(commands []CommandSummary) (text string) {
	for _, command := range commands {
		text += fmt.Sprintf(" (%s on %s: %s)", command.Action, command.Network, command.State)
	}
	return text
}

// Command is the stored record of a node operator's command, which the CLI polls.
type Command struct {
	ID      common.Hash
	Action  Action
	Network string
	Stage   CommandStage
	// Change is the request of a join or a leave, and Fee is the proposal to execute.
	Change *xita.Membership `json:"-"`
	Fee    *xita.SourceFee
	// LastError says what the command is waiting for or, once it is done, why it failed. It is for display.
	LastError string
	// HasChanged, SetID and TxHash are the result. TxHash is zero if another validator's transaction made the change.
	HasChanged bool
	SetID      uint64
	TxHash     common.Hash
	// Updated is in Unix milliseconds.
	Updated uint64
}

// SetActive requests to join or leave a network's set. The reply is sent once the command is durable. Repeating the
// request while the command is unfinished returns the same command.
type SetActive struct {
	Returns[Command]
	Network string
	Active  bool
}

// RegistryParams is the state of a network's registries that a membership or fee change depends on.
type RegistryParams struct {
	// IsKeyProven reports whether the subject has submitted a proof of possession of its BLS key.
	IsKeyProven bool
	// Reserve is a candidate's deposit. Reimbursement is the maximum that the subject's removal pays its submitter.
	Reserve, Reimbursement xita.Wei
	// FeeNonce is the nonce of the last fee change.
	FeeNonce uint64
}

// MembershipSummary is the membership actor's state.
type MembershipSummary struct {
	Requests int `json:"requests"`
	Commands int `json:"commands"`
	// OpenCommands has one entry per command.
	OpenCommands []CommandSummary `json:"openCommands,omitempty"`
}

func (s MembershipSummary) String() string {
	return fmt.Sprintf("%d requests, %d commands%s", s.Requests, s.Commands, formatCommands(s.OpenCommands))
}

// CreateFee proposes a fee for a source network. It signs nothing. A zero Nonce selects the next one.
type CreateFee struct {
	Returns[ProposalStatus]
	Network string
	Fee     xita.Wei
	Nonce   uint64
	TTL     time.Duration
}

// ApproveFee signs a proposal.
type ApproveFee struct {
	Returns[ProposalStatus]
	Proposal common.Hash
}

// ExecuteFee submits a proposal's quorum. The reply is sent once the command is durable, as for SetActive.
type ExecuteFee struct {
	Returns[Command]
	Proposal common.Hash
}

// The errors about a proposal that later gossip may resolve.
var (
	ErrUnknownProposal = errors.New("this worker has not received the proposal: check its ID, and that it has peers")
	ErrNoFeeQuorum     = errors.New("ILN source fee quorum is incomplete")
)

// ProposalStatus is one worker's view of a fee proposal.
type ProposalStatus struct {
	Fee                   xita.SourceFee
	Network               string
	IsApproved, HasQuorum bool
}

// FeesSummary is the fees actor's state.
type FeesSummary struct {
	Proposals int `json:"proposals"`
	Commands  int `json:"commands"`
	// OpenCommands has one entry per command.
	OpenCommands []CommandSummary `json:"openCommands,omitempty"`
}

func (s FeesSummary) String() string {
	return fmt.Sprintf("%d proposals, %d commands%s", s.Proposals, s.Commands, formatCommands(s.OpenCommands))
}
