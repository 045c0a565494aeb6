package api

import (
	"context"
	"fmt"
	"time"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// validatorSetMaxAge is how long one read of a validator set serves all clients, which bounds the RPC calls that they
// can cause.
const validatorSetMaxAge = time.Second

// Validators is a network's current validator set.
type Validators struct {
	Destination     string      `json:"destination"`
	ChainID         uint64      `json:"chainId"`
	Domain          uint32      `json:"domain"`
	Registry        string      `json:"registry"`
	SignatureScheme string      `json:"signatureScheme"`
	SetID           uint64      `json:"setId"`
	Count           int         `json:"count"`
	QuorumThreshold int         `json:"quorumThreshold"`
	Validators      []Validator `json:"validators"`
}

// validatorJSONBytes is the length of a Validator in JSON.
const validatorJSONBytes = 174

// Validator is one member, in set order.
type Validator struct {
	Address      string         `json:"address"`
	BLSPublicKey xita.PublicKey `json:"blsPublicKey"`
}

// GetInterchainValidators reads a network's set from the chain.
func (x *xgrService) GetInterchainValidators(ctx context.Context, name string) (*Validators, error) {
	name = normalize(name)
	if name == "" {
		return nil, rpcError("interchain destination name is required")
	}
	network, isKnown := x.worker.Policy().Network(name)
	if !isKnown {
		return nil, rpcError(fmt.Sprintf("interchain destination %q is not configured on this node", name))
	}
	request := messages.GetValidatorSet{MaxAge: validatorSetMaxAge}
	set, err := supervisor.Call(ctx, x.worker.System(), messages.DestinationPath(network.Name), request)
	if err != nil {
		return nil, rpcError("cannot read the validator set: " + err.Error())
	}
	members := set.Members
	if !reserveResponseBytes(ctx, len(members)*validatorJSONBytes) {
		return nil, errResponseLimit
	}
	result := &Validators{
		Destination:     network.Name,
		ChainID:         network.ChainID,
		Domain:          network.Domain,
		Registry:        network.ValidatorRegistry.Hex(),
		SignatureScheme: xita.SignatureScheme,
		SetID:           set.ID,
		Count:           len(members),
		QuorumThreshold: xita.Threshold(len(members)),
	}
	for _, member := range members {
		result.Validators = append(result.Validators, Validator{member.Address.Hex(), member.Key})
	}
	return result, nil
}
