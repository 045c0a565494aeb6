// Package store gives the worker's durable records their types and keys, over one ordered key-value database.
//
// Callers use the exported value types. Each is converted to an unexported record type (records_*.go, codes.go), whose
// RLP encoding is the disk format, so that no change to package messages can change the disk. To change a record, add
// an optional field at its end, or raise Format and migrate.
package store

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains"
)

// Store reads and writes typed records. It is safe for concurrent use.
type Store struct {
	db         kv.DB
	entryLocks entryLocks
	sequencer  sequencer
}

// New wraps a database. A worker calls CheckCompatibility and RegisterNetworks before anything else.
func New(db kv.DB) *Store { return &Store{db: db} }

// NetworkIdentity is the part of a network's policy that its records depend on. Under any other identity they would be
// wrong.
type NetworkIdentity struct {
	Name              string
	ChainID           uint64
	Domain            uint32
	SourceRegistry    common.Address
	ValidatorRegistry common.Address
	Activation        uint64
}

func newNetworkIdentity(n chains.Network) NetworkIdentity {
	return NetworkIdentity{n.Name, n.ChainID, n.Domain, n.SourceRegistry, n.ValidatorRegistry, n.Activation}
}

// CheckCompatibility rejects a store of a newer format, or one that holds a network of policy under another identity.
// It writes nothing.
func (s *Store) CheckCompatibility(policy chains.Policy) error {
	format, _, err := formatTable.get(s, nil)
	if err != nil {
		return err
	}
	if format > Format {
		return fmt.Errorf("the store has format %d and this program knows up to %d: run a newer trestle",
			format, Format)
	}
	identities, err := s.LoadNetworkIdentities()
	if err != nil {
		return err
	}
	for _, stored := range identities {
		for _, network := range policy.Networks {
			expected := newNetworkIdentity(network)
			if (expected.Name == stored.Name || expected.Domain == stored.Domain) && expected != stored {
				return fmt.Errorf("the store holds network %s as %v but the policy has %v: "+
					"restore the policy, or use a new data directory", stored.Name, stored, expected)
			}
		}
	}
	return nil
}

func (n NetworkIdentity) String() string {
	return fmt.Sprintf("(%s, chain %d, domain %d, source registry %s, validator registry %s, activation %d)",
		n.Name, n.ChainID, n.Domain, n.SourceRegistry, n.ValidatorRegistry, n.Activation)
}

// RegisterNetworks checks the store against a policy, then records the format and the policy's networks, and migrates
// an older format in the same batch. It writes only what is new, so that a worker can start on a full disk.
func (s *Store) RegisterNetworks(policy chains.Policy) error {
	if err := s.CheckCompatibility(policy); err != nil {
		return err
	}
	var b Batch
	formatTable.put(&b, nil, Format)
	for _, network := range policy.Networks {
		networkTable.put(&b, encodeDomainKey(network.Domain), newNetworkIdentity(network))
	}
	b.ops = slices.DeleteFunc(b.ops, func(op kv.Op) bool {
		stored, _ := s.db.Get(op.Key) // After a read error the record is written again.
		return bytes.Equal(stored, op.Value)
	})
	format, _, err := formatTable.get(s, nil)
	if err == nil && format == 1 {
		err = s.migrateFromV1(&b)
	}
	if err != nil {
		return fmt.Errorf("migrate the store from format %d to %d: %w", format, Format, err)
	}
	if err := s.Commit(b); err != nil {
		return err
	}
	return s.finishMigration()
}

// LoadNetworkIdentities lists every network that the store has registered.
func (s *Store) LoadNetworkIdentities() ([]NetworkIdentity, error) { return networkTable.list(s, nil) }

// Commit writes b atomically and durably. After an error the writes may or may not be durable.
func (s *Store) Commit(b Batch) error {
	if b.err == nil && len(b.historyUpdates) > 0 {
		defer s.entryLocks.lock(b.historyUpdates)()
		b.ops = slices.Clip(b.ops)
		if err := s.applyHistoryUpdates(&b); err != nil {
			return err
		}
	}
	if b.err != nil || len(b.ops) == 0 {
		return b.err
	}
	return s.db.Commit(b.ops)
}
