package xgrdata

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/clients"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// maxConsecutiveFailures is the number of failed calls after which an endpoint is skipped, so that an unreachable
// one does not cost a timeout per file.
const maxConsecutiveFailures = 5

var verifyQuorumMethod = func() abi.Method {
	uint64Type, _ := abi.NewType("uint64", "", nil) // Elementary types always parse.
	bytesType, _ := abi.NewType("bytes", "", nil)
	inputs := abi.Arguments{{Type: uint64Type}, {Type: bytesType}, {Type: bytesType}, {Type: bytesType}}
	return abi.NewMethod("verifyQuorum", "verifyQuorum", abi.Function, "view", false, false, inputs, nil)
}()

var (
	errInvalidQuorumSignature = newInvalidFileError("its aggregate signature is not that of a quorum of its set")
	errPreviousSet            = errors.New("the attestation is of a previous validator set")
)

// registry verifies attestations against a network's validator registry, read under the agreement rule.
type registry struct {
	network   chains.Network
	verifier  *verifier
	rule      agreement.Rule
	endpoints []*endpointReader

	// set caches the current validator set, and setErr the error of reading it.
	set    messages.ValidatorSet
	setErr error
}

type endpointReader struct {
	*evm.Reader
	provider     string
	failureCount int
	lastErr      error
}

func newRegistry(policy chains.Policy, network chains.Network, verifier *verifier) *registry {
	r := &registry{network: network, verifier: verifier, rule: agreement.NewRule(policy, network)}
	for _, endpoint := range network.Endpoints {
		if r.rule.IsSuperseded(endpoint.Label) {
			continue
		}
		reader := clients.NewReader(policy, network, endpoint, nil)
		r.endpoints = append(r.endpoints, &endpointReader{Reader: reader, provider: endpoint.Provider})
	}
	return r
}

func (r *registry) close() {
	for _, endpoint := range r.endpoints {
		endpoint.Close()
	}
}

// verify checks an attestation of the current set locally. The members of previous sets are known only to the registry
// contract, so it is called for those.
func (r *registry) verify(ctx context.Context, a xita.Attestation) error {
	c, err := r.buildCheck(ctx, a)
	if errors.Is(err, errPreviousSet) {
		return r.verifyPreviousSet(ctx, a)
	}
	if err == nil && r.verifier.verify(c) == nil {
		return errInvalidQuorumSignature
	}
	return err
}

// buildCheck returns the signature check that proves the attestation a to be signed by a quorum of the current set.
func (r *registry) buildCheck(ctx context.Context, a xita.Attestation) (signatureCheck, error) {
	if r.set.ID == 0 && r.setErr == nil {
		fetchSet := func(reader *evm.Reader) (messages.ValidatorSet, error) {
			state, err := reader.FetchDestinationState(ctx, nil)
			return state.Set, err
		}
		r.set, r.setErr = queryUntilAgreed(r, messages.ValidatorSet.Equal, fetchSet)
	}
	switch {
	case r.setErr != nil:
		return signatureCheck{}, r.setErr
	case a.Message.SetID > r.set.ID:
		return signatureCheck{}, retryableError{fmt.Errorf("it is of set %d, and the endpoints of %s are at set %d",
			a.Message.SetID, r.network.Name, r.set.ID)}
	case a.Message.SetID < r.set.ID:
		return signatureCheck{}, errPreviousSet
	}
	indexes, err := a.Signers.Indexes(len(r.set.Members))
	if err != nil || len(indexes) < xita.Threshold(len(r.set.Members)) {
		return signatureCheck{}, errInvalidQuorumSignature
	}
	c := signatureCheck{payload: a.Message.Encode(), signature: a.Signature}
	for _, index := range indexes {
		c.keys = append(c.keys, r.set.Members[index].Key)
	}
	return c, nil
}

func (r *registry) verifyPreviousSet(ctx context.Context, a xita.Attestation) error {
	if !bls.IsOnCurve(a.Signature) {
		return errInvalidQuorumSignature
	}
	arguments, err := verifyQuorumMethod.Inputs.Pack(a.Message.SetID, a.Message.Encode(), []byte(a.Signers),
		a.Signature.EncodeAs(r.network.Format))
	if err != nil {
		return err
	}
	calldata := slices.Concat(verifyQuorumMethod.ID, arguments)
	isEqual := func(a, b bool) bool { return a == b }
	isValid, err := queryUntilAgreed(r, isEqual, func(reader *evm.Reader) (bool, error) {
		if err := reader.CheckChainID(ctx); err != nil {
			return false, err
		}
		result, err := reader.Call(ctx, evm.Latest, r.network.ValidatorRegistry, calldata)
		if rpc.ClassOf(err) == rpc.Reverted { // a verifier may reject a malformed bitmap or point this way
			return false, nil
		}
		return bytes.Equal(result, common.LeftPadBytes([]byte{1}, common.HashLength)), err
	})
	if err == nil && !isValid {
		return errInvalidQuorumSignature
	}
	return err
}

// queryUntilAgreed calls read on one endpoint after another, until a group of equal results satisfies the agreement
// rule. Otherwise it returns a retryableError.
func queryUntilAgreed[T messages.ValidatorSet | bool](
	r *registry, isEqual func(a, b T) bool, read func(*evm.Reader) (T, error),
) (zero T, _ error) {
	var responses []agreement.Response[T]
	cause := errors.New(messages.ReasonDisagreement.String())
	for _, endpoint := range r.endpoints {
		if slices.Contains(r.rule.ListProviders(responses), endpoint.provider) {
			continue
		}
		var value T
		if endpoint.failureCount < maxConsecutiveFailures {
			value, endpoint.lastErr = read(endpoint.Reader)
		}
		if endpoint.lastErr != nil {
			endpoint.failureCount, cause = endpoint.failureCount+1, endpoint.lastErr
			continue
		}
		endpoint.failureCount = 0
		responses = append(responses, agreement.Response[T]{Provider: endpoint.provider, Value: value})
		if group := r.rule.FindGroup(responses, isEqual); group != nil {
			return group[0].Value, nil
		}
	}
	err := fmt.Errorf("too few providers of %s agree on its validator set: %w", r.network.Name, cause)
	return zero, retryableError{err}
}
