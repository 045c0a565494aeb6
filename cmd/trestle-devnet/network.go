package main

import (
	"context"
	"errors"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/testbed"
)

// network holds the devnet's chains, its relayers, and a committee that is configured for them.
type network struct {
	*testbed.Environment
	relayers *relayers
}

// startNetwork starts everything but the workers.
func startNetwork(
	ctx context.Context, dir string, chainOptions devnet.Options, options testbed.Options,
) (*network, error) {
	chains, err := devnet.Start(chainOptions)
	if err != nil {
		return nil, err
	}
	n := &network{}
	n.relayers, err = startRelayers(ctx, chains)
	if err != nil {
		return nil, errors.Join(err, chains.Close())
	}
	options.Configure = n.relayers.configure
	n.Environment, err = testbed.New(dir, chains, options)
	if err != nil {
		n.relayers.close()
		return nil, errors.Join(err, chains.Close())
	}
	return n, nil
}

func (n *network) close() error {
	err := n.Close()
	n.relayers.close()
	return errors.Join(err, n.Net.Close())
}
