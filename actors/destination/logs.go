package destination

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
)

const (
	// maxCachedLogs is how many delivery logs are cached. If a log is evicted, the route's periodic sampling of
	// delivery states still finds the delivery.
	maxCachedLogs = 8192
	// maxMailboxes is how many Mailboxes the source actor is asked to scan. Any router can name a new one.
	maxMailboxes = 16
)

// logKey includes the Mailbox, so that one contract's log cannot replace another's.
type logKey struct {
	mailbox   common.Address
	messageID common.Hash
}

func (d *destination) addLogs(logs []messages.DeliveryLog) {
	for _, log := range logs {
		d.logs.Add(logKey{log.Mailbox, log.MessageID}, log)
	}
}

// findLoggedMessages returns the messages of query that have a cached delivery log.
func (d *destination) findLoggedMessages(query messages.FindDeliveryLogs) (logged []common.Hash) {
	mailbox := d.routers[query.Router].Mailbox
	for _, id := range query.Messages {
		if d.logs.Contains(logKey{mailbox, id}) {
			logged = append(logged, id)
		}
	}
	return logged
}

// reconcileLogs returns the log of each of ids that the agreed routerState shows as delivered, and a zero log for
// the others. It evicts the logs that routerState contradicts, so that a false log costs one read.
func (d *destination) reconcileLogs(routerState chains.RouterState, ids []common.Hash) []messages.DeliveryLog {
	logs := make([]messages.DeliveryLog, len(ids))
	for i, id := range ids {
		key := logKey{routerState.Mailbox, id}
		if routerState.Deliveries[i] == messages.Undelivered {
			d.logs.Remove(key)
		} else if routerState.Deliveries[i] >= messages.Delivered {
			logs[i], _ = d.logs.Peek(key)
		}
	}
	return logs
}

// watchMailbox requests the source actor to scan mailbox for delivery logs, unless maxMailboxes are scanned already.
func (d *destination) watchMailbox(mailbox common.Address) {
	if len(d.mailboxes) < maxMailboxes && !slices.Contains(d.mailboxes, mailbox) {
		d.mailboxes = append(d.mailboxes, mailbox)
		d.ctx.Send(messages.SourcePath(d.summary.Network), messages.WatchMailbox{Mailbox: mailbox})
	}
}
