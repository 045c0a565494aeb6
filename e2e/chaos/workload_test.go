//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages/xita"
)

// transfer has a unique recipient.
type transfer struct {
	devnet.SentTransfer
	route     devnet.Route
	recipient common.Address
	amount    *big.Int
	sentAt    time.Time
	// latency is zero until the transfer is delivered.
	latency time.Duration
}

// workload sends transfers, and delivers them with the validators' attestations. It sends no hints, so a transfer that
// the scans miss stays undelivered.
type workload struct {
	*fixture
	stopSending, stopDelivering func()
	// rotationMu prevents a set rotation between the check of an attestation and its delivery.
	rotationMu sync.Mutex

	mu        sync.Mutex
	transfers []*transfer
	// isVerified holds the metadata of each attestation that a registry has verified.
	isVerified map[string]bool
}

func (fx *fixture) startWorkload(meanInterval time.Duration) *workload {
	w := &workload{fixture: fx, isVerified: map[string]bool{}}
	w.stopSending = runPeriodically(fx.t, "sending", meanInterval, w.send)
	w.stopDelivering = runPeriodically(fx.t, "delivering", 250*time.Millisecond, w.deliver)
	return w
}

func (w *workload) send(ctx context.Context, rng randomSource) (err error) {
	t := &transfer{
		route: pickRandom(
			rng,
			w.Net.Routes(),
		),
		recipient: common.Address(rng.bytes(common.AddressLength)),
		amount:    big.NewInt(1 + rng.Int64N(1e15)),
	}
	// A vote may arrive before Send returns, and must then find its transfer.
	w.mu.Lock()
	defer w.mu.Unlock()
	t.SentTransfer, err = t.route.Send(ctx, t.recipient, t.amount)
	if err == nil {
		t.sentAt, w.transfers = time.Now(), append(w.transfers, t)
	}
	return err
}

func (w *workload) filterTransfers(keep func(*transfer) bool) []*transfer {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.transfers), func(t *transfer) bool { return !keep(t) })
}

func (w *workload) listAll() []*transfer {
	return w.filterTransfers(func(*transfer) bool { return true })
}
func (w *workload) listPending() []*transfer {
	return w.filterTransfers(func(t *transfer) bool { return t.latency == 0 })
}
func (w *workload) listDelivered() []*transfer {
	return w.filterTransfers(func(t *transfer) bool { return t.latency > 0 })
}

func (w *workload) waitForDeliveries(deliveries int) {
	w.t.Helper()
	expected := len(w.listDelivered()) + deliveries
	w.waitUntil("deliveries", func() error { return checkAtLeast(len(w.listDelivered()), expected) })
}

func (w *workload) deliver(ctx context.Context, rng randomSource) error {
	node := pickRandom(rng, w.Validators)
	for _, t := range w.listPending() {
		attestation, isFound, err := w.fetchVerifiedAttestation(ctx, node, t)
		if err == nil && isFound {
			err = w.deliverIfCurrent(ctx, t, attestation)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) deliverIfCurrent(ctx context.Context, t *transfer, attestation xita.Attestation) error {
	w.rotationMu.Lock()
	defer w.rotationMu.Unlock()
	set, err := t.route.Destination.ValidatorSet(ctx)
	if err != nil || set.ID != attestation.Message.SetID {
		return err
	}
	if _, err := w.Net.Deliver(ctx, attestation, t.Message); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	t.latency = time.Since(t.sentAt)
	return nil
}

// fetchVerifiedAttestation fetches the attestation of t from node, which may be down. A served attestation must match
// the transfer and verify on chain, even if it is stale.
func (w *workload) fetchVerifiedAttestation(
	ctx context.Context,
	node *testbed.Node,
	t *transfer,
) (a xita.Attestation, isFound bool, err error) {
	a, isFound, err = fetchAttestation(ctx, node, t.Route, t.MessageID)
	if !isFound || err != nil {
		return a, isFound, err
	}
	if expected := t.route.Payload(t.SentTransfer, a.Message.SetID); a.Message != expected {
		return a, true, fmt.Errorf("%s serves %+v, expected %+v", node.Name, a.Message, expected)
	}
	chain := t.route.Destination
	metadata := string(a.Metadata(chain.Format))
	if w.isVerified[metadata] {
		return a, true, nil
	}
	w.isVerified[metadata], err = contracts.Read[bool](
		ctx,
		chain.Client,
		contracts.ValidatorRegistry,
		chain.ValidatorRegistry,
		"verifyQuorum",
		a.Message.SetID,
		a.Message.Encode(),
		[]byte(a.Signers),
		a.Signature.EncodeAs(chain.Format),
	)
	if !w.isVerified[metadata] {
		err = errors.Join(
			fmt.Errorf("%s rejects the attestation from %s for %s", chain.Name, node.Name, t.MessageID),
			err,
		)
	}
	return a, true, err
}

func fetchAttestation(
	ctx context.Context,
	node *testbed.Node,
	route xita.RouteKey,
	id common.Hash,
) (a xita.Attestation, isFound bool, err error) {
	var document xita.AttestationDocument
	if node.Call(ctx, &document, "xgr_getILNInterchainAttestation", route, id) != nil {
		return a, false, nil
	}
	a, err = document.Attestation()
	return a, true, err
}

func (w *workload) rotateSet(ctx context.Context, rng randomSource) error {
	w.rotationMu.Lock()
	defer w.rotationMu.Unlock()
	return w.Net.RotateSet(ctx, pickRandom(rng, w.Net.Chains))
}

// finish waits for the last delivery, then compares the chains and every archive with what was sent.
func (w *workload) finish() {
	w.t.Helper()
	w.stopSending()
	w.waitUntil("every delivery", func() error {
		if pending := w.listPending(); len(pending) > 0 && !w.t.Failed() {
			return fmt.Errorf("%d transfers are left, the first %+v", len(pending), pending[0].Candidate)
		}
		return nil
	})
	w.stopDelivering()

	ctx, processed := w.t.Context(), map[common.Hash]int{}
	for _, chain := range w.Net.Chains {
		logs, err := chain.Client.FilterLogs(ctx, ethereum.FilterQuery{
			Addresses: []common.Address{
				chain.Mailbox,
			},
			Topics: [][]common.Hash{{contracts.Mailbox.ABI.Events["ProcessId"].ID}},
		})
		requireNoError(w.t, err)
		for _, log := range logs {
			processed[log.Topics[1]]++
		}
	}
	var latencies []time.Duration
	for _, t := range w.listAll() {
		received, err := t.route.FetchDestinationBalance(ctx, t.recipient)
		requireNoError(w.t, err)
		if processed[t.MessageID] != 1 || received.Cmp(t.amount) != 0 {
			w.t.Errorf(
				"%s was processed %d times, and paid %v of %v",
				t.MessageID,
				processed[t.MessageID],
				received,
				t.amount,
			)
		}
		for _, node := range w.Validators {
			_, _, err := w.fetchVerifiedAttestation(ctx, node, t)
			requireNoError(w.t, err)
		}
		latencies = append(latencies, t.latency.Round(100*time.Millisecond))
	}
	if len(latencies) == 0 || len(processed) != len(latencies) {
		w.t.Fatalf("%d transfers were sent, and %d processed", len(latencies), len(processed))
	}
	slices.Sort(latencies)
	w.t.Logf(
		"%d transfers delivered once each, median %s, max %s; %d distinct attestations verified on chain",
		len(latencies),
		latencies[len(latencies)/2],
		latencies[len(latencies)-1],
		len(w.isVerified),
	)
}
