package devnet

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/trestle/trestle/chains/calls"
	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// Transfer holds the arguments of a bridge call. The Gateway determines the token and the destination.
type Transfer struct {
	Gateway common.Address
	From    *ecdsa.PrivateKey
	To      common.Address
	Amount  *big.Int
}

// SentTransfer is a transfer that its source chain has mined. It is not final yet, unless that is the hub.
type SentTransfer struct {
	messages.Candidate
	Fee xita.Wei
	// Message is the dispatched Mailbox message, which a delivery needs in addition to the attestation.
	Message []byte
}

// Send makes one transfer from the deployer's funds.
func (r Route) Send(ctx context.Context, to common.Address, amount *big.Int) (SentTransfer, error) {
	sent, err := r.SendMany(ctx, to, amount, 1)
	if err != nil {
		return SentTransfer{}, err
	}
	return sent[0], nil
}

// SendMany sends count equal transfers from the deployer's funds, in as few blocks as possible.
func (r Route) SendMany(ctx context.Context, to common.Address, amount *big.Int, count int) ([]SentTransfer, error) {
	return r.Source.Client.Send(ctx, Transfer{Gateway: r.Gateway, From: r.Source.key, To: to, Amount: amount}, count)
}

// FetchDestinationBalance returns account's balance of r.DestinationToken on the destination chain.
func (r Route) FetchDestinationBalance(ctx context.Context, account common.Address) (*big.Int, error) {
	return r.Destination.Client.Balance(ctx, r.DestinationToken, account)
}

// Send sends t count times. It first approves the Gateway if the allowance is too low.
func (c *Client) Send(ctx context.Context, t Transfer, count int) ([]SentTransfer, error) {
	if count < 1 || t.Amount == nil || t.Amount.Sign() <= 0 || t.Amount.Cmp(abi.MaxUint256) > 0 {
		return nil, fmt.Errorf("cannot send %d transfers of %v: count and amount must be positive", count, t.Amount)
	}
	domain, err := contracts.Read[uint32](ctx, c, contracts.Gateway, t.Gateway, "destinationDomain")
	if err != nil {
		return nil, err
	}
	recipient := common.BytesToHash(t.To[:])
	quote, err := contracts.Read[struct {
		RouteValidatorFeeWei, RouterNativeValueWei, TotalNativeValueWei, TotalTokenAmount *big.Int
	}](ctx, c, contracts.Gateway, t.Gateway, "quoteILN", domain, recipient, t.Amount)
	if err != nil {
		return nil, err
	}
	if quote.TotalTokenAmount.Sign() > 0 {
		requiredAllowance := new(big.Int).Mul(quote.TotalTokenAmount, big.NewInt(int64(count)))
		if err := c.approveGateway(ctx, t, requiredAllowance); err != nil {
			return nil, err
		}
	}

	bridge := withValue(contracts.Gateway.Call(t.Gateway, "bridge", domain, recipient, t.Amount),
		quote.TotalNativeValueWei)
	receipts, err := c.Transact(ctx, t.From, slices.Repeat([]contracts.Call{bridge}, count)...)
	if err != nil {
		return nil, fmt.Errorf("send: %w", err)
	}
	sent := make([]SentTransfer, count)
	for i, receipt := range receipts {
		sent[i], err = parseSentTransfer(receipt)
		if err != nil {
			return nil, fmt.Errorf("transaction %s: %w", receipt.TxHash, err)
		}
	}
	return sent, nil
}

func (c *Client) approveGateway(ctx context.Context, t Transfer, requiredAllowance *big.Int) error {
	token, err := contracts.Read[common.Address](ctx, c, contracts.Gateway, t.Gateway, "warpToken")
	if err != nil {
		return err
	}
	allowance, err := contracts.Read[*big.Int](ctx, c, contracts.TestToken, token, "allowance",
		deriveAddress(t.From), t.Gateway)
	if err != nil || allowance.Cmp(requiredAllowance) >= 0 {
		return err
	}
	// An exact allowance could be spent by another transfer from the same account.
	approveCall := contracts.TestToken.Call(token, "approve", t.Gateway, abi.MaxUint256)
	if _, err := c.Transact(ctx, t.From, approveCall); err != nil {
		return fmt.Errorf("approve the Gateway: %w", err)
	}
	return nil
}

func parseSentTransfer(receipt *types.Receipt) (SentTransfer, error) {
	sent := SentTransfer{TxHash: receipt.TxHash, Block: receipt.BlockNumber.Uint64()}
	dispatch, operation := contracts.Mailbox.ABI.Events["Dispatch"], contracts.Gateway.ABI.Events["ILNOperation"]
	for _, l := range receipt.Logs {
		switch {
		case len(l.Topics) != 4:
		case l.Topics[0] == dispatch.ID:
			values, err := dispatch.Inputs.Unpack(l.Data)
			if err != nil {
				return SentTransfer{}, err
			}
			sent.Message = values[0].([]byte)
		case l.Topics[0] == operation.ID:
			sent.Route.ID, sent.LogIndex, sent.Fee = l.Topics[1], uint64(l.Index), xita.Wei(common.BytesToHash(l.Data))
		}
	}
	message, err := xita.ParseMailboxMessage(sent.Message)
	sent.MessageID, sent.Route.Source, sent.Route.Destination = message.ID, message.Origin, message.Destination
	return sent, err
}

// DispatchUnrelated has the chain's Mailbox dispatch count messages that belong to no route. key pays, and may be any
// funded account's; nil selects the deployer's.
func (c *Chain) DispatchUnrelated(ctx context.Context, key *ecdsa.PrivateKey, count int) error {
	if count < 1 {
		return fmt.Errorf("dispatch count is %d, expected at least 1", count)
	}
	const unknownDomain = uint32(1)
	dispatch := contracts.Mailbox.Call(c.Mailbox, "dispatch", unknownDomain, common.Hash{1}, []byte("junk"))
	_, err := c.Client.Transact(ctx, cmp.Or(key, c.key), slices.Repeat([]contracts.Call{dispatch}, count)...)
	return err
}

// Deliver calls process on the destination's Mailbox. If the simulation reverts, no transaction is sent.
func (d *Deployment) Deliver(
	ctx context.Context, attestation xita.Attestation, message []byte,
) (*types.Receipt, error) {
	c, err := d.findChainByDomain(attestation.Message.Route.Destination)
	if err != nil {
		return nil, err
	}
	receipts, err := c.Transact(ctx, toContractCall(calls.EncodeProcess(c.Network, c.Mailbox, attestation, message)))
	if err != nil {
		return nil, fmt.Errorf("deliver on %s: %w", c.Name, err)
	}
	return receipts[0], nil
}

// Delivered reports whether the destination's Mailbox has processed sent.
func (d *Deployment) Delivered(ctx context.Context, sent SentTransfer) (bool, error) {
	c, err := d.findChainByDomain(sent.Route.Destination)
	if err != nil {
		return false, err
	}
	return contracts.Read[bool](ctx, c.Client, contracts.Mailbox, c.Mailbox, "delivered", sent.MessageID)
}

func (d *Deployment) findChainByDomain(domain uint32) (*Chain, error) {
	for _, c := range d.Chains {
		if c.Domain == domain {
			return c, nil
		}
	}
	return nil, fmt.Errorf("no chain has domain %d", domain)
}
