// Package keys reads and writes a validator's key files, in the layout and encoding of an XGR node.
package keys

import (
	"crypto/ecdsa"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	libp2p "github.com/libp2p/go-libp2p/core/crypto"

	"github.com/trestle/trestle/messages/bls"
)

// Paths holds the paths of the key files.
type Paths struct {
	Validator, BLS, Network string
	// Passphrase is the optional file whose content decrypts the keys that are read and encrypts those written.
	Passphrase string
}

// DefaultPaths returns the paths at which an XGR node keeps its keys under dataDir.
func DefaultPaths(dataDir string) Paths {
	return Paths{
		Validator: filepath.Join(dataDir, "consensus", "validator.key"),
		BLS:       filepath.Join(dataDir, "consensus", "validator-bls.key"),
		Network:   filepath.Join(dataDir, "libp2p", "libp2p.key"),
	}
}

// Set holds a validator's keys.
//
// SECURITY: it formats and marshals as a placeholder, so that it cannot leak into a log.
type Set struct {
	// Validator determines the validator's address, which pays for membership and fee transactions.
	Validator *ecdsa.PrivateKey
	BLS       bls.SecretKey
	Network   libp2p.PrivKey
}

// Address returns the validator's address.
func (s Set) Address() common.Address { return crypto.PubkeyToAddress(s.Validator.PublicKey) }

// Format implements fmt.Formatter for every verb. fmt.State has no way to report a write error.
func (Set) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "[redacted]") }

// MarshalText redacts s in JSON and in slog.
func (s Set) MarshalText() ([]byte, error) { return fmt.Append(nil, s), nil }

// Generate returns new random keys. The network key is Ed25519: XGR nodes accept it, and peers verify it in half the
// time.
func Generate() (Set, error) {
	seed := make([]byte, 32)
	_, _ = rand.Read(seed) // never fails
	validator, validatorErr := crypto.GenerateKey()
	network, _, networkErr := libp2p.GenerateEd25519Key(rand.Reader)
	return Set{validator, bls.GenerateKey(seed), network}, errors.Join(validatorErr, networkErr)
}

// Load reads all three keys. Here and in the Read functions, the error for a missing key file matches fs.ErrNotExist.
func Load(paths Paths) (s Set, err error) {
	s.Validator, err = ReadAccount(paths.Validator, paths.Passphrase)
	if err != nil {
		return Set{}, err
	}
	s.BLS, err = ReadBLS(paths.BLS, paths.Passphrase)
	if err != nil {
		return Set{}, err
	}
	s.Network, err = ReadNetwork(paths.Network, paths.Passphrase)
	if err != nil {
		return Set{}, err
	}
	return s, nil
}

// ReadAccount reads a secp256k1 key: the validator's, or the one that pays for deliveries.
func ReadAccount(path, passphraseFile string) (*ecdsa.PrivateKey, error) {
	return readKey(path, passphraseFile, "a secp256k1 key of 64 hex digits", crypto.ToECDSA)
}

// ReadBLS reads the key that signs votes.
func ReadBLS(path, passphraseFile string) (bls.SecretKey, error) {
	return readKey(path, passphraseFile, "a BLS key of 64 hex digits", bls.ParseSecretKey)
}

// ReadNetwork reads the libp2p identity.
func ReadNetwork(path, passphraseFile string) (libp2p.PrivKey, error) {
	return readKey(path, passphraseFile, "a libp2p key, as its protobuf in hex", libp2p.UnmarshalPrivateKey)
}

// Write creates the three key files with mode 0600. If one exists, the error matches fs.ErrExist, and no new file
// remains.
func (s Set) Write(paths Paths) error {
	network, err := libp2p.MarshalPrivateKey(s.Network)
	if err != nil {
		return err
	}
	return writeKeyFiles(paths.Passphrase,
		keyFile{paths.Validator, crypto.FromECDSA(s.Validator)},
		keyFile{paths.BLS, s.BLS.Bytes()},
		keyFile{paths.Network, network})
}

// WriteAccount creates the file that ReadAccount reads, with the guarantees of Set.Write.
func WriteAccount(path, passphraseFile string, key *ecdsa.PrivateKey) error {
	return writeKeyFiles(passphraseFile, keyFile{path, crypto.FromECDSA(key)})
}
