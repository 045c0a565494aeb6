package store

import "github.com/ethereum/go-ethereum/common"

// RelayerTimestamp is the latest signed time of a relayer's accepted messages, in Unix milliseconds. After a restart it
// replaces the nonces as replay protection.
type RelayerTimestamp struct {
	Relayer common.Address
	Time    uint64
}

// LoadRelayerTimestamps lists the timestamp of every relayer that has had a message accepted.
func (s *Store) LoadRelayerTimestamps() ([]RelayerTimestamp, error) { return relayerTable.list(s, nil) }

// PutRelayerTimestamp writes a relayer's timestamp.
func (b *Batch) PutRelayerTimestamp(timestamp RelayerTimestamp) {
	relayerTable.put(b, timestamp.Relayer[:], timestamp)
}
