package xgrpeer

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

const (
	// evidenceBackoff is how long a node ignores requests for a message after its evidence has failed.
	evidenceBackoff = 2 * time.Minute
	// requestsPerPass is the number of clients' requests that a node handles per pass, which is every 5 s.
	requestsPerPass = 8
	// maxQuorumsPerMinute limits the completed quorums that a node takes from one author.
	maxQuorumsPerMinute = 64
)

var txHashPattern = regexp.MustCompile(`^0x[0-9a-f]{64}$`)

// parseTxHash parses a frame's sourceTxHash, which is absent, or nonzero and in lower case.
func parseTxHash(text string) (common.Hash, error) {
	hash := common.HexToHash(text)
	if text != "" && (!txHashPattern.MatchString(text) || hash == common.Hash{}) {
		return hash, fmt.Errorf("sourceTxHash %q is not 64 lowercase hex digits, or is zero", text)
	}
	return hash, nil
}

// Request is a client's call of xgr_requestILNQuorumWithSourceTx.
type Request struct {
	SourceDomain, DestinationDomain uint32
	RouteID, MessageID              common.Hash
	SourceBlock                     uint64
	SourceTx                        common.Hash
}

// ServeRequests handles clients' requests as a node does, requestsPerPass of them per passInterval. It verifies and
// signs one transfer, publishes the request for it, and only then takes the next.
func (p *Peer) ServeRequests(ctx context.Context, requests []Request, passInterval time.Duration) error {
	passes := time.NewTicker(passInterval)
	defer passes.Stop()
	for i, r := range requests {
		if i > 0 && i%requestsPerPass == 0 {
			select {
			case <-passes.C:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		q := quorumRequest{
			Route:     formatRouteName(r.SourceDomain, r.DestinationDomain, r.RouteID),
			MessageID: r.MessageID, SourceBlockNumber: r.SourceBlock, SourceTxHash: r.SourceTx.Hex(),
			RouteID: r.RouteID, SourceDomain: r.SourceDomain, DestinationDomain: r.DestinationDomain,
		}
		p.workMu.Lock()
		err := p.onRequest(ctx, q)
		p.workMu.Unlock()
		if err == nil {
			err = p.send(ctx, envelope{Type: "iln_quorum_request", QuorumRequest: &q})
		}
		if err != nil {
			return fmt.Errorf("request for message %s: %w", r.MessageID, err)
		}
	}
	return nil
}

// onRequest signs the transfer of q. A request without a transaction hash is checked for finality first, and ignored
// if its block is not final. With a hash, a block that is not final is an error, and starts the back-off.
func (p *Peer) onRequest(ctx context.Context, q quorumRequest) error {
	r, err := p.fetchRoute(ctx, q.SourceDomain, q.DestinationDomain, q.RouteID)
	if err != nil || q.Route != r.name() {
		return errors.Join(err, errors.New("request's route name does not match its fields"))
	}
	txHash, err := parseTxHash(q.SourceTxHash)
	if err != nil {
		return err
	}
	if retryAt := p.retryAt[q.MessageID]; time.Now().Before(retryAt) {
		return fmt.Errorf("message %s is in back-off until %s", q.MessageID, retryAt.Format(time.TimeOnly))
	}
	if txHash == (common.Hash{}) && errors.Is(r.source.checkFinality(ctx, q.SourceBlockNumber), errNotFinal) {
		return nil
	}
	t, err := r.fetchTransfer(ctx, q.MessageID, q.SourceBlockNumber, txHash)
	if err != nil {
		p.retryAt[q.MessageID] = time.Now().Add(evidenceBackoff)
		return err
	}
	return p.signTransfer(ctx, t)
}
