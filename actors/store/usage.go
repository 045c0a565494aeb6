package store

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Usage counts records, and the bytes of their keys and values before compression.
type Usage struct {
	Entries uint64 `json:"entries"`
	Bytes   uint64 `json:"bytes"`
}

// Add returns the sum of u and other.
func (u Usage) Add(other Usage) Usage {
	return Usage{u.Entries + other.Entries, u.Bytes + other.Bytes}
}

// MeasureUsage returns the usage of each category of records. It reads the tables concurrently, and decodes nothing.
func (s *Store) MeasureUsage() (map[string]Usage, error) {
	var (
		group      errgroup.Group
		mu         sync.Mutex
		categories = map[string]Usage{}
	)
	for _, t := range tablesByPrefix {
		group.Go(func() error {
			usage, err := t.measure(s)
			category, _ := t.describe()
			mu.Lock()
			defer mu.Unlock()
			categories[category] = categories[category].Add(usage)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return categories, nil
}

// VerifyRecords decodes every record, and returns the first error.
func (s *Store) VerifyRecords() error {
	if _, hasFormat, err := formatTable.get(s, nil); err != nil {
		return err
	} else if !hasFormat {
		return errors.New("the store has no format record: no worker has ever used it")
	}
	for _, prefix := range slices.Sorted(maps.Keys(tablesByPrefix)) {
		if err := tablesByPrefix[prefix].verify(s); err != nil {
			return err
		}
	}
	return nil
}

func (t table[T]) measure(s *Store) (usage Usage, err error) {
	err = s.db.Scan(t.prefixKey(nil), t.upperBound(nil), func(key, value []byte) bool {
		usage = usage.Add(Usage{1, uint64(len(key) + len(value))})
		return true
	})
	return usage, err
}

func (t table[T]) verify(s *Store) error { return t.visit(s, nil, func(T) bool { return true }) }
