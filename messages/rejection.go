package messages

// Rejection classifies why a transaction pool did not accept a transaction. It is safe as a metric label.
type Rejection string

// The rejections.
const (
	// RejectionNone means that the pool has the transaction.
	RejectionNone Rejection = ""
	// RejectionFunds means that the account cannot pay for the transaction.
	RejectionFunds Rejection = "funds"
	// RejectionPrice means that the gas price or the tip is too low.
	RejectionPrice Rejection = "price"
	// RejectionGas means that the gas limit is too low or too high.
	RejectionGas Rejection = "gas"
	// RejectionNonce means that the nonce is used, or does not follow the pool's last one.
	RejectionNonce Rejection = "nonce"
	// RejectionFull means that the pool has no capacity left, in total or for the account.
	RejectionFull Rejection = "full"
	// RejectionForbidden means that the endpoint does not allow the method, the account or the transaction.
	RejectionForbidden Rejection = "forbidden"
	// RejectionUnknown is an error whose text is not recognized.
	RejectionUnknown Rejection = "unknown"
	// RejectionUnreachable means that no endpoint answered.
	RejectionUnreachable Rejection = "unreachable"
)

// Rejections lists every Rejection except RejectionNone.
var Rejections = []Rejection{
	RejectionFunds, RejectionPrice, RejectionGas, RejectionNonce, RejectionFull, RejectionForbidden, RejectionUnknown,
	RejectionUnreachable,
}

// PoolAnswer is one transaction pool's response to one transaction. The zero value means that the pool has it.
//
// SECURITY: every field comes from a single provider, and is untrusted.
type PoolAnswer struct {
	Rejection Rejection
	// MinPrice and MinTip, in wei per gas, and MinGas are the minimums that the response states, or zero.
	MinPrice, MinTip, MinGas uint64
	// IsNonceOccupied qualifies RejectionPrice: the pool has another transaction with this nonce.
	IsNonceOccupied bool
	// IsGasTooHigh qualifies RejectionGas: the gas limit is above the pool's maximum.
	IsGasTooHigh bool
	// HTTPStatus and RPCCode are those of the error, or zero.
	HTTPStatus, RPCCode int
}
