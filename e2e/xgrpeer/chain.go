package xgrpeer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethclient"
	blst "github.com/supranational/blst/bindings/go"
)

const directTag = "XITA_DIRECT_MESSAGE_V1"

var operationTopic = common.HexToHash("0x72d21c8160564b6cf68bed2f7c4ad3b69c05e1da14c0693d18989089a99c220b")

// Network is a chain, read through a client that the peer trusts.
type Network struct {
	Name                              string
	ChainID                           uint64
	Domain                            uint32
	SourceRegistry, ValidatorRegistry common.Address
	Client                            *ethclient.Client
	// FinalityTag is the block tag of the newest final block.
	FinalityTag string
	// IsLookupOnly models providers that serve receipts by transaction hash, and no eth_getLogs.
	IsLookupOnly bool
}

func (p *Peer) findNetwork(matches func(Network) bool) (Network, error) {
	if i := slices.IndexFunc(p.Networks, matches); i >= 0 {
		return p.Networks[i], nil
	}
	return Network{}, errors.New("no such network")
}

// abiWords is the ABI-encoded result of a call.
type abiWords []byte

func (w abiWords) addressAt(index int) common.Address {
	return common.BytesToAddress(w[32*index : 32*index+32])
}
func (w abiWords) uintAt(offset int) int { return int(binary.BigEndian.Uint64(w[offset+24:])) }

func (n Network) call(ctx context.Context, to common.Address, signature string, arguments ...[]byte) (abiWords, error) {
	data := crypto.Keccak256([]byte(signature))[:4]
	for _, argument := range arguments {
		data = append(data, common.LeftPadBytes(argument, 32)...)
	}
	result, err := n.Client.CallContract(ctx, ethereum.CallMsg{To: &to, Data: data}, nil)
	if err == nil && len(result) == 0 {
		err = fmt.Errorf("%s returned nothing", signature)
	}
	return result, err
}

type validatorSet struct {
	id        uint64
	addresses []common.Address
	keys      []*blst.P1Affine
}

func (s validatorSet) threshold() int { return (2*len(s.keys) + 2) / 3 }

func (n Network) fetchValidatorSet(ctx context.Context) (set validatorSet, err error) {
	result, err := n.call(ctx, n.ValidatorRegistry, "getValidatorSet()")
	if err != nil {
		return set, err
	}
	set.id = uint64(result.uintAt(64))
	addresses, keys := result[result.uintAt(0):], result[result.uintAt(32)+32:]
	for i := range addresses.uintAt(0) {
		set.addresses = append(set.addresses, addresses.addressAt(1+i))
		set.keys = append(set.keys, new(blst.P1Affine).Uncompress(keys[keys.uintAt(32*i)+32:][:48]))
	}
	return set, nil
}

// route is a source registry's record.
type route struct {
	source, destination                         Network
	id                                          common.Hash
	gateway, router, mailbox, destinationRouter common.Address
}

func (r route) name() string { return formatRouteName(r.source.Domain, r.destination.Domain, r.id) }

func formatRouteName(source, destination uint32, id common.Hash) string {
	return fmt.Sprintf("iln_%d_%d_%x", source, destination, id[:])
}

func (p *Peer) fetchRoute(ctx context.Context, from, to uint32, id common.Hash) (r route, err error) {
	source, sourceErr := p.findNetwork(func(n Network) bool { return n.Domain == from })
	destination, destinationErr := p.findNetwork(func(n Network) bool { return n.Domain == to })
	if err := errors.Join(sourceErr, destinationErr); err != nil {
		return r, err
	}
	record, err := source.call(
		ctx,
		source.SourceRegistry,
		"getRoute(uint32,bytes32)",
		binary.BigEndian.AppendUint32(nil, to),
		id[:],
	)
	if err != nil || record.uintAt(0) == 0 {
		return r, errors.Join(err, errors.New("the registry does not list the route"))
	}
	return route{
		source,
		destination,
		id,
		record.addressAt(2),
		record.addressAt(3),
		record.addressAt(4),
		record.addressAt(6),
	}, nil
}

// transfer is a message's state as read from the chains.
type transfer struct {
	route
	message common.Hash
	block   uint64
	txHash  common.Hash
	fee     common.Hash
	ism     common.Address
	set     validatorSet
}

// fetchTransfer reads message from the chains. txHash locates it, unless that is zero.
func (r route) fetchTransfer(
	ctx context.Context, message common.Hash, block uint64, txHash common.Hash,
) (t transfer, err error) {
	operation, err := r.fetchOperation(ctx, message, block, txHash)
	if err != nil {
		return t, err
	}
	mailbox, err := r.destination.call(ctx, r.destinationRouter, "mailbox()")
	if err != nil {
		return t, err
	}
	ism, err := r.destination.call(ctx, mailbox.addressAt(0), "defaultIsm()")
	if err != nil {
		return t, err
	}
	set, err := r.destination.fetchValidatorSet(ctx)
	fee := common.BytesToHash(operation.Data)
	return transfer{r, message, block, operation.TxHash, fee, ism.addressAt(0), set}, err
}

func (t transfer) encodePayload() []byte {
	u32, u64 := binary.BigEndian.AppendUint32, binary.BigEndian.AppendUint64
	return slices.Concat(
		[]byte(directTag),
		u64(nil, t.source.ChainID),
		u32(nil, t.source.Domain),
		u32(nil, t.destination.Domain),
		t.id[:],
		u64(nil, t.set.id),
		u64(nil, t.block),
		t.source.SourceRegistry[:],
		t.gateway[:],
		t.router[:],
		t.mailbox[:],
		t.destinationRouter[:],
		t.fee[:],
		t.message[:],
		t.ism[:],
		t.destination.ValidatorRegistry[:],
	)
}

// fetchPayloadRoute reads the route that payload, a direct message, names.
func (p *Peer) fetchPayloadRoute(ctx context.Context, payload []byte) (route, error) {
	if len(payload) != 290 {
		return route{}, fmt.Errorf("payload has %d bytes, expected 290", len(payload))
	}
	source, destination := binary.BigEndian.Uint32(payload[30:]), binary.BigEndian.Uint32(payload[34:])
	return p.fetchRoute(ctx, source, destination, common.Hash(payload[38:]))
}

// verifyPayload reads the transfer that payload identifies, and fails unless the chain state encodes to payload.
// txHash is that of fetchTransfer.
func (r route) verifyPayload(ctx context.Context, payload []byte, txHash common.Hash) (transfer, error) {
	t, err := r.fetchTransfer(ctx, common.Hash(payload[218:]), binary.BigEndian.Uint64(payload[78:]), txHash)
	if err == nil && !slices.Equal(t.encodePayload(), payload) {
		err = errors.New("payload does not match the chain state")
	}
	return t, err
}
