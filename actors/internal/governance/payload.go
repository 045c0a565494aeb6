package governance

import (
	"context"

	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// The limits, per rebroadcast interval, on signatures that are being verified or have failed verification.
const (
	maxBadSignaturesPerOrigin = 256
	maxBadSignatures          = 1024
)

// Payload is an encoded membership or fee message, to be signed or verified.
//
// SECURITY: each kind of payload has its own domain tag, so its signature is never valid for a transfer.
type Payload struct {
	service *Service
	encoded []byte
	// digest is accessed only by effects on the service's BLS queue. The first effect computes it.
	digest *bls.Digest
}

// NewPayload wraps encoded. Hashing is deferred until the first signature or verification.
func (s *Service) NewPayload(encoded []byte) *Payload { return &Payload{service: s, encoded: encoded} }

// Sign calls onSigned with this validator's signature. The service must have a signer.
func (p *Payload) Sign(onSigned func(xita.Signature)) {
	p.service.recordSignature(p.encoded)
	p.runWithDigest("sign", p.service.signer.Sign, onSigned)
}

// Verify calls onValid with the uncompressed signature if signature is valid for key, and otherwise never.
//
// SECURITY: signature is untrusted. An invalid one counts against the rate limit of origin.
func (p *Payload) Verify(key xita.PublicKey, signature xita.Signature, origin string, onValid func(xita.Signature)) {
	s := p.service
	if !s.verifyLimiter.TryAcquire(s.ctx.Now(), origin) {
		s.env.CountShed("governance signature")
		return
	}
	input := bls.VerifyInput{Keys: []xita.PublicKey{key}, Signatures: []xita.Signature{signature}}
	p.verifyAggregate(input, func(verified xita.Signature) {
		if verified != nil {
			s.verifyLimiter.Refund(origin)
			onValid(verified)
		}
	})
}

// verifyAggregate calls onResult with the aggregate of input's signatures, or with nil if it is invalid.
func (p *Payload) verifyAggregate(input bls.VerifyInput, onResult func(aggregate xita.Signature)) {
	scheme := p.service.env.Scheme
	p.runWithDigest("verify", func(digest bls.Digest) xita.Signature {
		input.Digest = digest
		return scheme.Verify([]bls.VerifyInput{input})[0]
	}, onResult)
}

// runWithDigest runs operation on the payload's digest, as the effect name on the service's BLS queue.
func (p *Payload) runWithDigest(name string, operation func(bls.Digest) xita.Signature, onResult func(xita.Signature)) {
	ctx, scheme := p.service.ctx, p.service.env.Scheme
	work := func(context.Context) (xita.Signature, error) {
		if p.digest == nil {
			p.digest = new(scheme.Hash(p.encoded))
		}
		return operation(*p.digest), nil
	}
	effect := supervisor.Effect{Name: name, QueueKey: ctx.Path() + "/bls"}
	ctx.Do(effect, work, func(signature xita.Signature, _ error) { onResult(signature) }) // work cannot fail
}
