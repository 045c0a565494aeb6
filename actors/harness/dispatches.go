package harness

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
)

// dispatch is a message to which a Mailbox has assigned a nonce. transfer.route is nil if it is not a bridge transfer.
type dispatch struct {
	chains.Dispatch
	transfer *transfer
}

// listDispatches returns the dispatches of the canonical chain, in the order of their blocks.
func (c *chain) listDispatches() []dispatch {
	if c.dispatches != nil {
		return c.dispatches
	}
	canonicalTransfers := slices.DeleteFunc(slices.Concat(c.unrelatedDispatches, c.transfers), func(t *transfer) bool {
		return t.block == 0
	})
	slices.SortStableFunc(canonicalTransfers, func(a, b *transfer) int { return cmp.Compare(a.block, b.block) })
	counts := chains.DispatchCounts{}
	for _, t := range canonicalTransfers {
		d := chains.Dispatch{
			Mailbox: c.mailboxAddress(), MessageID: t.id, Block: t.block, TxHash: t.tx, Sender: hashName("junk sender"),
		}
		if r := t.route; r != nil {
			d.Mailbox, d.Destination = r.Mailbox, r.Key.Destination
			d.Sender, d.Recipient = common.BytesToHash(r.Router[:]), common.BytesToHash(r.DestinationRouter[:])
		}
		d.Nonce = counts[d.Mailbox]
		counts[d.Mailbox]++
		c.dispatches = append(c.dispatches, dispatch{d, t})
	}
	return c.dispatches
}

// listDispatchesIn returns the dispatches in the blocks from first to last.
func (c *chain) listDispatchesIn(first, last uint64) []dispatch {
	all := c.listDispatches()
	compareBlock := func(d dispatch, block uint64) int { return cmp.Compare(d.Block, block) }
	start, _ := slices.BinarySearchFunc(all, first, compareBlock)
	end, _ := slices.BinarySearchFunc(all, last+1, compareBlock)
	return all[start:max(start, end)]
}

// dispatchUnrelated is the command that sends messages which are not transfers through a network's Mailbox.
func dispatchUnrelated(l *scenarioLine) {
	c, count := l.takeChain(), l.parseCount(l.takeOption("count", "1"))
	block := l.parseBlockFrom(c, 1)
	for range count {
		id := hashName(fmt.Sprint("junk ", len(c.unrelatedDispatches), " on ", c.Name))
		c.unrelatedDispatches = append(c.unrelatedDispatches, &transfer{id: id, tx: hashName(id.Hex()), block: block})
	}
	c.dispatches = nil
}
