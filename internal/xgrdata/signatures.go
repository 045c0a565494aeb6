package xgrdata

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// maxDigests limits the cache of payloads hashed to the curve, which is most of the cost of a check. A message's vote
// and its attestation share one digest. All votes are imported first, so the cache keeps its earliest entries: with
// eviction, each would be evicted before its second use.
const maxDigests = 100_000

// signatureCheck is the input of one verification: signature must be the aggregate signature of payload by keys.
type signatureCheck struct {
	payload   []byte
	keys      []xita.PublicKey
	signature xita.Signature
}

// buildCacheKey returns a key that includes every field of c.
func (c signatureCheck) buildCacheKey() string {
	return fmt.Sprintf("%x/%x/%x", c.payload, c.keys, []byte(c.signature))
}

// checkResults maps the cache key of a signatureCheck to the result of verify.
type checkResults map[string]xita.Signature

// verifier verifies signatures before their records are imported, because a batch needs few more pairings than a single
// signature.
type verifier struct {
	scheme        bls.Scheme
	cachedResults checkResults

	mu      sync.Mutex
	digests map[[sha256.Size]byte]bls.Digest
}

func newVerifier() *verifier {
	return &verifier{scheme: bls.New(), digests: map[[sha256.Size]byte]bls.Digest{}}
}

// startVerification starts to verify checks on every core, and returns a function that waits for the results.
func (v *verifier) startVerification(checks []signatureCheck) func() checkResults {
	allResults := make(checkResults, len(checks))
	var (
		workers   sync.WaitGroup
		resultsMu sync.Mutex
	)
	for batch := range slices.Chunk(checks, len(checks)/runtime.GOMAXPROCS(0)+1) {
		workers.Go(func() {
			results := v.verifyBatch(batch...)
			resultsMu.Lock()
			defer resultsMu.Unlock()
			for i, c := range batch {
				allResults[c.buildCacheKey()] = results[i]
			}
		})
	}
	return func() checkResults {
		workers.Wait()
		return allResults
	}
}

// verify returns the uncompressed signature if c is valid, and otherwise nil. c need not be in cachedResults.
func (v *verifier) verify(c signatureCheck) xita.Signature {
	if result, isCached := v.cachedResults[c.buildCacheKey()]; isCached {
		return result
	}
	return v.verifyBatch(c)[0]
}

func (v *verifier) verifyBatch(checks ...signatureCheck) []xita.Signature {
	inputs := make([]bls.VerifyInput, len(checks))
	for i, c := range checks {
		inputs[i] = bls.VerifyInput{
			Digest: v.hashPayload(c.payload), Keys: c.keys, Signatures: []xita.Signature{c.signature},
		}
	}
	return v.scheme.Verify(inputs)
}

func (v *verifier) hashPayload(payload []byte) bls.Digest {
	id := sha256.Sum256(payload)
	v.mu.Lock()
	digest, isCached := v.digests[id]
	v.mu.Unlock()
	if isCached {
		return digest
	}
	digest = v.scheme.Hash(payload)
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.digests) < maxDigests {
		v.digests[id] = digest
	}
	return digest
}
