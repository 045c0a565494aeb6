package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// search finds the transfers that id refers to, cheapest lookup first, and records what it has searched.
type search struct {
	worker *worker.Worker
	id     common.Hash

	mu    sync.Mutex
	found []messages.Candidate
	// reorgedMatches holds the history's matches that a reorg removed. They count only if no chain shows them
	// elsewhere.
	reorgedMatches []messages.Candidate
	// noTransferSummary describes a mined transaction with hash id that contains no transfer.
	noTransferSummary string
	// searchedEndpoints lists, by search scope, the endpoints that responded. failures describes the other attempts.
	searchedEndpoints map[string][]string
	failures          []string
}

func (s *search) run(ctx context.Context) error {
	if err := s.searchStore(); err != nil {
		return fmt.Errorf("cannot read the store: %w", err)
	}
	if len(s.found) > 0 && s.found[0].MessageID == s.id {
		return nil
	}
	// The store may hold only some of a transaction's transfers.
	s.searchNetworks(ctx, s.searchReceipts)
	if len(s.found) == 0 && s.noTransferSummary == "" {
		s.searchNetworks(ctx, s.searchLogs)
	}
	s.addMatches(s.reorgedMatches...)
	return nil
}

// searchNetworks runs searchNetwork for all networks concurrently, and cancels the rest once one returns true.
func (s *search) searchNetworks(ctx context.Context, searchNetwork func(context.Context, chains.Network) (found bool)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var searches sync.WaitGroup
	for _, network := range s.worker.Policy().Networks {
		searches.Go(func() {
			if searchNetwork(ctx, network) {
				cancel()
			}
		})
	}
	searches.Wait()
}

func (s *search) addMatches(candidates ...messages.Candidate) {
	for _, c := range candidates {
		isMatch := c.MessageID == s.id || c.TxHash == s.id
		isSame := func(other messages.Candidate) bool {
			return other.Route == c.Route && other.MessageID == c.MessageID
		}
		if isMatch && !slices.ContainsFunc(s.found, isSame) {
			s.found = append(s.found, c)
		}
	}
}

// recordAttempt records the outcome of searching scope at endpoint. The caller must hold s.mu.
func (s *search) recordAttempt(network chains.Network, endpoint, scope string, err error) {
	if err != nil {
		s.failures = append(s.failures,
			fmt.Sprintf("%s: could not search %s at %s (%v).", network.Name, scope, endpoint, err))
	} else {
		scope = network.Name + ": searched " + scope
		s.searchedEndpoints[scope] = append(s.searchedEndpoints[scope], endpoint)
	}
}

func (s *search) searchStore() error {
	db := s.worker.Store()
	err := errors.Join(
		db.VisitTransfers(func(t store.Transfer) bool { s.addMatches(t.Candidate); return true }),
		db.VisitRetries(func(r store.Retry) bool { s.addMatches(r.Observation.Candidate); return true }))
	entries, loadErr := db.FindHistoryEntries(s.id, MaxTransfers)
	err = errors.Join(err, loadErr)
	for _, e := range entries {
		candidate := messages.Candidate{Route: e.Route, MessageID: e.MessageID, Block: e.Block, TxHash: e.TxHash}
		if e.IsRefuted {
			s.reorgedMatches = append(s.reorgedMatches, candidate)
		} else {
			s.addMatches(candidate)
		}
	}
	archived, loadErr := db.LoadAttestations(s.id)
	err = errors.Join(err, loadErr)
	for _, record := range archived {
		m := record.Attestation.Message
		s.addMatches(messages.Candidate{Route: m.Route, MessageID: m.MessageID, Block: m.SourceBlock})
	}
	for _, source := range s.worker.Sources() {
		for _, route := range source.Routes {
			quarantined, loadErr := db.LoadQuarantined(route)
			err = errors.Join(err, loadErr)
			for _, r := range quarantined {
				s.addMatches(r.Observation.Candidate)
			}
		}
	}
	return err
}

func (s *search) searchReceipts(ctx context.Context, network chains.Network) (found bool) {
	type minedTransaction struct {
		receipt   *evm.Receipt
		transfers []messages.Candidate
	}
	read := func(ctx context.Context, reader *evm.Reader) (m minedTransaction, err error) {
		m.receipt, err = reader.FetchReceipt(ctx, s.id)
		if m.receipt != nil {
			m.transfers, err = reader.FetchOperations(ctx, s.id)
		}
		return m, err
	}
	responses := queryAllProviders(ctx, s.worker, network, read, func(m minedTransaction) bool {
		return len(m.transfers) > 0
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, response := range responses {
		s.recordAttempt(network, response.endpoint, "the transactions", response.err)
		s.addMatches(response.value.transfers...)
		found = found || len(response.value.transfers) > 0
		if receipt := response.value.receipt; receipt != nil && response.err == nil {
			outcome := "it called no Gateway, so it holds no transfer"
			if !receipt.Succeeded() {
				outcome = "it reverted, so nothing was sent"
			}
			s.noTransferSummary = fmt.Sprintf("The transaction is in block %d of %s, but %s.", receipt.Block,
				network.Name, outcome)
		}
	}
	return found
}

func (s *search) searchLogs(ctx context.Context, network chains.Network) (found bool) {
	routes, err := s.worker.Store().LoadRoutes(network.Domain)
	gateways := map[common.Address]xita.RouteKey{}
	for _, route := range routes {
		gateways[route.Route.Gateway] = route.Route.Key
	}
	var responses []endpointResponse[evm.Lookback]
	if len(gateways) > 0 {
		read := func(ctx context.Context, reader *evm.Reader) (evm.Lookback, error) {
			return reader.FindMessage(ctx, gateways, s.id)
		}
		responses = queryAllProviders(ctx, s.worker, network, read, func(l evm.Lookback) bool {
			return len(l.Found) > 0
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(responses) == 0 {
		s.recordAttempt(network, "any endpoint", "the logs",
			cmp.Or(err, errors.New("the worker has found no route there yet")))
	}
	for _, response := range responses {
		scope := "the logs"
		if response.err == nil {
			scope = fmt.Sprintf("the logs of blocks %d to %d", response.value.From, response.value.To)
		}
		s.recordAttempt(network, response.endpoint, scope, response.err)
		s.addMatches(response.value.Found...)
		found = found || len(response.value.Found) > 0
	}
	return found
}

// explainNotFound describes an ID that was found on no source chain. It first checks the destinations, which still
// record the delivery of an old message.
func (s *search) explainNotFound(ctx context.Context) Explanation {
	e := Explanation{Stage: Unknown, Details: []string{}}
	if s.noTransferSummary != "" {
		e.setText(s.noTransferSummary, "Give the hash of the transaction that called the Gateway on the source chain, "+
			"not that of a token approval or a delivery.")
		return e
	}
	s.searchNetworks(ctx, func(ctx context.Context, network chains.Network) bool {
		delivery, err := s.fetchDelivery(ctx, network)
		s.mu.Lock()
		defer s.mu.Unlock()
		if delivery < messages.Delivered {
			s.recordAttempt(network, "its Mailbox", "the deliveries", err)
			return false
		}
		e.Stage, e.MessageID, e.Destination = Delivered, s.id, network.Name
		e.setDelivered(delivery)
		e.addDetail("Its source is older than this worker's records and the recent blocks, so the payout was not " +
			"checked. The hash of its transaction would tell more.")
		return true
	})
	if e.Stage == Delivered {
		return e
	}
	slices.Sort(s.failures)
	e.Details = append(e.Details, s.failures...)
	e.addDetail("Searched this worker's history, journals and attestations.")
	for _, scope := range slices.Sorted(maps.Keys(s.searchedEndpoints)) {
		e.addDetail("%s at %s.", scope, strings.Join(s.searchedEndpoints[scope], ", "))
	}
	e.setText("No transaction or message with this ID was found in the searched records and blocks.",
		"Check the ID and the network. A transaction that is not mined yet cannot be seen. "+
			"An old message is found by its transaction's hash.")
	if len(s.failures) > 0 {
		e.Summary = "No transaction or message with this ID was found, but some searches failed."
		e.Advice = "Run `trestle doctor`, fix the endpoints, and ask again. " + e.Advice
	}
	s.describeBlockedScans(&e)
	return e
}

// describeBlockedScans adds each stalled gap and each halt to e, with its remedy: either may hide the transfer.
func (s *search) describeBlockedScans(e *Explanation) {
	for _, source := range s.worker.Sources() {
		if source.AreGapsStalled {
			e.addStalledGap(source.Network, source)
			e.appendAdvice(formatGapRemedy(source.Network, source.Gaps))
		}
		if source.Halt != nil {
			e.addHalt(source.Network, source.Halt)
			e.appendAdvice(formatHaltRemedy(source.Network))
		}
	}
}

// fetchDelivery reads whether destination has processed message s.id. It can use any inbound route, because all routers
// of a chain share one Mailbox.
func (s *search) fetchDelivery(ctx context.Context, destination chains.Network) (messages.Delivery, error) {
	for _, source := range s.worker.Sources() {
		i := slices.IndexFunc(source.Routes, func(key xita.RouteKey) bool {
			return key.Destination == destination.Domain
		})
		if i < 0 {
			continue
		}
		status, err := supervisor.Call(ctx, s.worker.System(), messages.SourcePath(source.Network),
			messages.GetRouteStatus{Route: source.Routes[i]})
		if err != nil {
			return messages.DeliveryUnknown, err
		}
		state, err := fetchDestinationState(ctx, s.worker, destination.Name, status.Route, s.id)
		if err != nil {
			return messages.DeliveryUnknown, err
		}
		return state.Deliveries[0], nil
	}
	return messages.DeliveryUnknown, errors.New("the worker has found no route to it yet")
}

// fetchDestinationState reads the current state of message id at destination. If err is nil, Deliveries[0] is not
// DeliveryUnknown.
func fetchDestinationState(
	ctx context.Context, w *worker.Worker, destination string, route messages.Route, id common.Hash,
) (messages.DestinationState, error) {
	request := messages.GetDestinationState{
		Route: route.Key, Router: route.DestinationRouter, Messages: []common.Hash{id},
	}
	state, err := callActor(ctx, w, messages.DestinationPath(destination), request)
	if err == nil && state.Deliveries[0] == messages.DeliveryUnknown {
		err = errors.New("too few providers agree on whether it is delivered")
	}
	return state, err
}
