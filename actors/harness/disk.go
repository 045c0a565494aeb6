package harness

import (
	"errors"
	"time"

	"github.com/trestle/trestle/actors/store/kv"
)

var (
	errDiskFull   = errors.New("no space left on device")
	errSync       = errors.New("fsync failed")
	errUnreadable = errors.New("input/output error")
	errPowerCut   = errors.New("power failure")
)

// disk is a validator's kv.DB. It survives a crash, and passes every durable commit to the ledger.
type disk struct {
	kv.Memory
	diskFaults
	validator   *validator
	commitCount int
}

type diskFaults struct {
	isFull, isUnreadable bool
	// failsSync makes commits fail, and cutsPower crashes the process during one. In both cases the commit is durable
	// with probability persistProbability.
	failsSync, cutsPower bool
	persistProbability   percent
	// skipCount is the number of commits that succeed before the fault takes effect.
	skipCount int
	delay     time.Duration
}

// percent is a probability from 0 to 100.
type percent int

func (w *world) sampleProbability(probability percent) bool {
	return probability >= 100 || probability > 0 && w.rand.IntN(100) < int(probability)
}

func (d *disk) Get(key []byte) ([]byte, error) {
	if d.isUnreadable {
		return nil, errUnreadable
	}
	return d.Memory.Get(key)
}

func (d *disk) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	if d.isUnreadable {
		return errUnreadable
	}
	return d.Memory.Scan(from, to, visit)
}

func (d *disk) Commit(ops []kv.Op) error {
	v := d.validator
	switch {
	case !v.isRunning():
		return errPowerCut
	case d.skipCount > 0 || !d.isFull && !d.failsSync && !d.cutsPower:
		d.skipCount = max(d.skipCount-1, 0)
		return d.persist(ops)
	case d.isFull:
		return errDiskFull
	}
	var err error
	isPersisted := v.world.sampleProbability(d.persistProbability)
	if isPersisted {
		err = d.persist(ops)
	}
	if d.cutsPower {
		d.cutsPower = false
		v.world.logEvent("%s loses power during a commit (durable: %t)", v.name, isPersisted)
		v.crash()
	}
	return errors.Join(errSync, err)
}

func (d *disk) persist(ops []kv.Op) error {
	if err := d.Memory.Commit(ops); err != nil {
		return err
	}
	d.commitCount++
	d.validator.ledger.applyCommit(ops)
	return nil
}
