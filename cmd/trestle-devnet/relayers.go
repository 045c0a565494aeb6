package main

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/casper"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/relay"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages/xita"
)

const (
	relayerCount     = 5
	relayerThreshold = 3
	// casperBudget is the request budget for the Casper endpoint. It is high, since the fake Casper node has no rate
	// limit.
	casperBudget = 100
)

// relayers holds the fake Casper node, and the relayers that both chains list.
type relayers struct {
	casper    *casper.Node
	locker    common.Address
	keys      []*ecdsa.PrivateKey
	addresses []common.Address
	// The first relayer has an endpoint, which only counts the frames that it receives.
	endpointServer *http.Server
	endpointURL    string
	receivedCount  atomic.Int64
}

// relayersEntry is the relayers member of devnet.json.
type relayersEntry struct {
	CasperRPC   string           `json:"casperRpc"`
	ChainName   string           `json:"chainName"`
	Package     string           `json:"package"`
	Locker      common.Address   `json:"locker"`
	Addresses   []common.Address `json:"addresses"`
	PrivateKeys []hexutil.Bytes  `json:"privateKeys"`
}

func startRelayers(ctx context.Context, bridge *devnet.Net) (r *relayers, err error) {
	locker := bridge.Locker(bridge.Hub)
	r = &relayers{locker: locker.Address}
	for range relayerCount {
		key, err := crypto.GenerateKey()
		if err != nil {
			return nil, err
		}
		r.keys, r.addresses = append(r.keys, key), append(r.addresses, crypto.PubkeyToAddress(key.PublicKey))
	}
	if err := errors.Join(locker.Add(ctx, r.addresses...), locker.SetThreshold(ctx, relayerThreshold)); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r.casper, err = casper.Start(casper.Options{Relayers: r.addresses, Threshold: relayerThreshold})
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	countFrame := func(common.Address, xita.Frame) { r.receivedCount.Add(1) }
	r.endpointServer = &http.Server{
		Handler: relay.NewRelayerHandler(r.keys[0], countFrame), ReadTimeout: 10 * time.Second,
	}
	r.endpointURL = "http://" + listener.Addr().String()
	go r.endpointServer.Serve(listener) //nolint:errcheck // Serve returns when close is called.
	return r, nil
}

func (r *relayers) configure(_ *testbed.Node, file *config.File) {
	if file.Observer {
		return
	}
	file.Relayers = &config.RelayersSection{
		Registries: []config.RegistrySection{{
			Locker: r.locker.Hex(), CasperURL: r.casper.URL, CasperBudget: casperBudget,
			ChainName: casper.ChainName, Package: r.casper.Package(),
		}},
		Peers: []config.RelayerPeerSection{{URL: r.endpointURL}},
	}
}

func (r *relayers) buildManifestEntry() relayersEntry {
	entry := relayersEntry{
		CasperRPC: r.casper.URL,
		ChainName: casper.ChainName,
		Package:   r.casper.Package(),
		Locker:    r.locker,
		Addresses: r.addresses,
	}
	for _, key := range r.keys {
		entry.PrivateKeys = append(entry.PrivateKeys, crypto.FromECDSA(key))
	}
	return entry
}

func (r *relayers) close() {
	r.casper.Close()
	r.endpointServer.Close()
}
