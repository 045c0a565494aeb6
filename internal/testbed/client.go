package testbed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	gethrpc "github.com/ethereum/go-ethereum/rpc"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/api"
	"github.com/trestle/trestle/internal/ops"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/messages/xita"
)

const (
	pollInterval = 20 * time.Millisecond
	// defaultTimeout applies to a wait whose context has no deadline.
	defaultTimeout = 2 * time.Minute
)

// WaitUntil polls check until it returns nil. On timeout the error contains description and the last error of check.
func WaitUntil(ctx context.Context, description string, check func() error) error {
	if _, hasDeadline := ctx.Deadline(); !hasDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("timed out waiting for %s: %w", description, err)
		case <-time.After(pollInterval):
		}
	}
}

// Client calls a worker's JSON-RPC methods.
type Client struct{ URL string }

// Call decodes a method's result into result.
func (c Client) Call(ctx context.Context, result any, method string, params ...any) error {
	client, err := gethrpc.DialOptions(ctx, c.URL, gethrpc.WithHTTPClient(http.DefaultClient))
	if err != nil {
		return err
	}
	defer client.Close()
	return client.CallContext(ctx, result, method, params...)
}

// FetchAttestation fetches the newest attestation of sent. It fails if that is stale or its set ID is below minSetID.
func (c Client) FetchAttestation(
	ctx context.Context, sent devnet.SentTransfer, minSetID uint64,
) (xita.Attestation, error) {
	var response api.Attestation
	if err := c.Call(ctx, &response, "xgr_getILNInterchainAttestation", sent.Route, sent.MessageID); err != nil {
		return xita.Attestation{}, err
	}
	attestation, err := response.Attestation()
	if err == nil && (response.IsStale || attestation.Message.SetID < minSetID) {
		err = fmt.Errorf("stale attestation: setID=%d minSetID=%d", attestation.Message.SetID, minSetID)
	}
	return attestation, err
}

// WaitForAttestation waits until FetchAttestation succeeds.
func (c Client) WaitForAttestation(
	ctx context.Context,
	sent devnet.SentTransfer,
	minSetID uint64,
) (attestation xita.Attestation, err error) {
	err = WaitUntil(ctx, "the attestation of "+sent.MessageID.Hex(), func() (err error) {
		attestation, err = c.FetchAttestation(ctx, sent, minSetID)
		return err
	})
	return attestation, err
}

// FetchStatus fetches the node's status over HTTP, so its worker may run in any process.
func (n *Node) FetchStatus(ctx context.Context) (status ops.Status, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, n.OpsURL+"/status", nil)
	if err != nil {
		return status, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return status, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&status)
	return status, err
}

// FetchNetworkStatus returns the part of the node's status that describes the network called name.
func (n *Node) FetchNetworkStatus(ctx context.Context, name string) (ops.Network, error) {
	status, err := n.FetchStatus(ctx)
	if err != nil {
		return ops.Network{}, err
	}
	index := slices.IndexFunc(status.Networks, func(network ops.Network) bool { return network.Name == name })
	if index < 0 {
		return ops.Network{}, fmt.Errorf("the status of %s lacks network %s", n.Name, name)
	}
	return status.Networks[index], nil
}

// WaitUntilReady waits until each of nodes is ready, has scanned every route, and is connected to the
// validators in nodes.
func WaitUntilReady(ctx context.Context, nodes ...*Node) error {
	for _, node := range nodes {
		if err := WaitUntil(
			ctx,
			node.Name+" to be ready",
			func() error { return node.checkReady(ctx, nodes) },
		); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) checkReady(ctx context.Context, others []*Node) error {
	status, err := n.FetchStatus(ctx)
	if err != nil {
		return err
	}
	if !status.IsReady {
		return errors.New(strings.Join(status.Problems, "; "))
	}
	for _, network := range status.Networks {
		if network.RouteCount == 0 || network.LaggingRouteCount > 0 ||
			!network.Source.IsCaughtUp || len(network.Source.Gaps) > 0 {
			return fmt.Errorf("%s is catching up", network.Name)
		}
	}
	for _, other := range others {
		isConnected := slices.ContainsFunc(status.Peers, func(p p2p.PeerInfo) bool {
			return p.Compact && strings.HasSuffix(other.Multiaddr, p.ID)
		})
		if other != n && !isConnected && slices.Contains(n.env.Validators, other) {
			return fmt.Errorf("%s is not connected", other.Name)
		}
	}
	return nil
}
