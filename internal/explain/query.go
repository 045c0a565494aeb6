package explain

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

var errTimeout = fmt.Errorf("no response within %s", readTimeout)

// translateTimeout replaces a context deadline in err with errTimeout, which names the limit.
func translateTimeout(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errTimeout
	}
	return err
}

// callActor sends request to the actor at path, and waits at most readTimeout for the reply.
func callActor[R any](ctx context.Context, w *worker.Worker, path string, request supervisor.Request[R]) (R, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	reply, err := supervisor.Call(ctx, w.System(), path, request)
	return reply, translateTimeout(err)
}

// endpointResponse is the result of one read at one endpoint.
type endpointResponse[T any] struct {
	endpoint string
	value    T
	err      error
}

// queryAllProviders runs read concurrently at one endpoint per provider of network, and cancels the remaining reads
// once a result isConclusive. Every provider is queried, so that one which omits a transfer cannot hide it.
func queryAllProviders[T any](ctx context.Context, w *worker.Worker, network chains.Network,
	read func(context.Context, *evm.Reader) (T, error), isConclusive func(T) bool,
) []endpointResponse[T] {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	readEVM := func(ctx context.Context, reader chains.Reader) (zero T, _ error) {
		if evmReader, isEVM := reader.(*evm.Reader); isEVM {
			return read(ctx, evmReader)
		}
		return zero, errors.ErrUnsupported
	}
	endpoints := selectEndpoints(w, network)
	responses := make([]endpointResponse[T], len(endpoints))
	var reads sync.WaitGroup
	for i, endpoint := range endpoints {
		reads.Go(func() {
			value, err := worker.Read(ctx, w, network.Name, endpoint, readEVM)
			responses[i] = endpointResponse[T]{endpoint, value, translateTimeout(err)}
			if err == nil && isConclusive(value) {
				cancel()
			}
		})
	}
	reads.Wait()
	return responses
}

// selectEndpoints returns the label of each provider's first healthy endpoint, or else of its last.
func selectEndpoints(w *worker.Worker, network chains.Network) (labels []string) {
	indexByProvider, rule := map[string]int{}, agreement.NewRule(w.Policy(), network)
	for _, endpoint := range network.Endpoints {
		if rule.IsSuperseded(endpoint.Label) {
			continue
		}
		if i, isSelected := indexByProvider[endpoint.Provider]; !isSelected {
			indexByProvider[endpoint.Provider], labels = len(labels), append(labels, endpoint.Label)
		} else if !getReaderSummary(w, network.Name, labels[i]).IsHealthy() {
			labels[i] = endpoint.Label
		}
	}
	return labels
}

// getReaderSummary returns the published state of an endpoint's reader; zero if it has not started.
func getReaderSummary(w *worker.Worker, network, endpoint string) messages.ReaderSummary {
	summary, _ := worker.Summary[messages.ReaderSummary](w, messages.ReaderPath(network, endpoint))
	return summary
}

// getSourceSummary returns the published state of a network's source; zero if it has not started.
func getSourceSummary(w *worker.Worker, network string) messages.SourceSummary {
	summary, _ := worker.Summary[messages.SourceSummary](w, messages.SourcePath(network))
	return summary
}
