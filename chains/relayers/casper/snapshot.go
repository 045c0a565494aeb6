package casper

import (
	"context"
	"errors"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
)

// snapshot is one contract at one state root. Every state read goes through it, so all use the same root.
type snapshot struct {
	*Reader
	root     string
	height   uint64
	contract contract
}

type queryParams struct {
	State struct {
		Root string `json:"StateRootHash"`
	} `json:"state_identifier"`
	Key  string   `json:"key"`
	Path []string `json:"path"`
}

type dictionaryParams struct {
	Root       string                    `json:"state_root_hash"`
	Identifier map[string]dictionaryItem `json:"dictionary_identifier"`
}

type dictionaryItem struct {
	Key        string `json:"key"`
	Dictionary string `json:"dictionary_name"`
	Item       string `json:"dictionary_item_key"`
}

func (s *snapshot) newQuery(key string, path ...string) queryParams {
	params := queryParams{Key: key, Path: append([]string{}, path...)}
	params.State.Root = s.root
	return params
}

func (s *snapshot) call(ctx context.Context, stage, method string, params any, validate func(storedValue) error) error {
	var result struct {
		Stored storedValue `json:"stored_value"`
	}
	return s.client.Call(ctx, stage, method, params, &result, func() error { return validate(result.Stored) })
}

// resolveContract sets s.contract to the current contract of pkg. A migrated package leaves a pointer under its old
// key.
func (s *snapshot) resolveContract(ctx context.Context, pkg Package) error {
	var isMigrated bool
	err := s.call(ctx, chains.StagePackage, methodQuery, s.newQuery(pkg.key()), func(stored storedValue) (err error) {
		isMigrated = !pkg.isNewStyle && stored.isMigrationPointer(pkg)
		if !isMigrated {
			s.contract, err = stored.selectCurrentContract()
		}
		return err
	})
	if err == nil && isMigrated {
		return s.resolveContract(ctx, Package{Hash: pkg.Hash, isNewStyle: true})
	}
	return err
}

// readValue fetches the contract's value at key, and decodes it with decode.
func readValue[T any](
	ctx context.Context, s *snapshot, stage string, key storageKey, decode func(clValue) (T, error),
) (result T, err error) {
	method, params := methodQuery, any(s.newQuery(s.contract.key(), key.name))
	if key.item != "" {
		item := dictionaryItem{Key: s.contract.key(), Dictionary: key.name, Item: key.item}
		identifier := map[string]dictionaryItem{s.contract.identifierType(): item}
		method, params = methodDictionary, dictionaryParams{s.root, identifier}
	}
	err = s.call(ctx, stage, method, params, func(stored storedValue) error {
		v, err := stored.parseCLValue()
		if err == nil && s.config.Layout.Style == Odra {
			v, err = v.unwrapOdra()
		}
		if err == nil {
			result, err = decode(v)
		}
		return err
	})
	return result, err
}

func (s *snapshot) FetchCount(ctx context.Context) (uint64, error) {
	layout := s.config.Layout
	return readValue(ctx, s, chains.StageCount, layout.deriveVariableKey(layout.Count),
		func(v clValue) (uint64, error) {
			count, err := v.decodeInteger(layout.IntegerType)
			return count, errors.Join(err, s.config.Limits.CheckCount(count))
		})
}

func (s *snapshot) FetchThreshold(ctx context.Context) (uint64, error) {
	layout := s.config.Layout
	return readValue(ctx, s, chains.StageThreshold, layout.deriveVariableKey(layout.Threshold),
		func(v clValue) (uint64, error) {
			return v.decodeInteger(layout.IntegerType)
		})
}

func (s *snapshot) FetchAddress(ctx context.Context, index uint64) (common.Address, error) {
	layout := s.config.Layout
	return readValue(
		ctx,
		s,
		chains.StageAddress,
		layout.deriveAddressKey(index),
		func(v clValue) (common.Address, error) {
			return v.decodeAddress(layout.AddressType)
		},
	)
}

func (s *snapshot) IsAuthorized(ctx context.Context, relayer common.Address) (bool, error) {
	return readValue(ctx, s, chains.StageFlag, s.config.Layout.deriveFlagKey(relayer), clValue.decodeBool)
}
