package api

import (
	"context"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/messages/xita"
)

// xgrService implements the xgr_* JSON-RPC methods: each exported method is served under its name.
type xgrService struct {
	worker        *worker.Worker
	indexerStatus resultCache
}

// Attestation is XITA's attestation object, extended by IsStale.
type Attestation struct {
	xita.AttestationDocument
	// IsStale is true if the destination has since changed its validator set or ISM, and will reject the attestation.
	IsStale bool `json:"stale,omitempty"`
}

// GetILNQuorumAttestation returns a message's attestation under exactly one set.
func (x *xgrService) GetILNQuorumAttestation(
	ctx context.Context, route, message string, setID uint64,
) (*Attestation, error) {
	key, id, err := parseMessage(route, message)
	if err != nil {
		return nil, err
	}
	if setID == 0 {
		return nil, rpcError("ILN destination set ID required")
	}
	record, found, err := x.worker.Store().LoadAttestation(store.ArchiveKey{MessageID: id, Route: key, SetID: setID})
	return x.newAttestationResult(ctx, record, found, err)
}

// GetILNInterchainAttestation returns the attestation of a message that was written last.
func (x *xgrService) GetILNInterchainAttestation(ctx context.Context, route, message string) (*Attestation, error) {
	key, err := parseRoute(route)
	if err != nil {
		return nil, err
	}
	id, err := parseHash(message, "ILN message id")
	if err != nil {
		return nil, err
	}
	record, found, err := x.worker.Store().LoadMessageAttestation(key, id)
	return x.newAttestationResult(ctx, record, found, err)
}

// GetInterchainAttestation returns the attestation of a route that was written last.
func (x *xgrService) GetInterchainAttestation(ctx context.Context, route string) (*Attestation, error) {
	key, err := parseRoute(route)
	if err != nil {
		return nil, err
	}
	record, found, err := x.worker.Store().LoadRouteAttestation(key)
	return x.newAttestationResult(ctx, record, found, err)
}

// newAttestationResult converts the results of a store lookup into the JSON-RPC result or error.
func (x *xgrService) newAttestationResult(
	ctx context.Context, record store.ArchivedAttestation, found bool, err error,
) (*Attestation, error) {
	message := record.Attestation.Message
	route, isServed := x.worker.ResolveRoute(message.Route)
	switch {
	case err != nil:
		return nil, rpcError("interchain attestation file is invalid")
	case !found || !isServed:
		return nil, errNotFound
	}
	return &Attestation{record.Attestation.Document(route.Destination.Name), x.worker.IsStale(ctx, message)}, nil
}
