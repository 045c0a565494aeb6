package xita

import (
	"bytes"
	"slices"
	"testing"
)

type payload interface{ Encode() []byte }

// payloadCases gives each payload's field boundaries after the tag. A negative size marks a field that may be zero.
var payloadCases = map[string]struct {
	sample     payload
	decode     func([]byte) (payload, error)
	tagSize    int
	fieldSizes []int
}{
	"direct message": {
		sampleMessage, adaptDecoder(DecodeDirectMessage), 22,
		[]int{8, 4, 4, 32, 8, 8, 20, 20, 20, 20, 20, 32, 32, 20, 20},
	},
	"source fee": {sampleFee, adaptDecoder(DecodeSourceFee), 20, []int{8, 4, 20, 8, 8, 8, 32}},
	"membership": {sampleChange, adaptDecoder(DecodeMembership), 17, []int{8, 4, -8, 8, 1, 20, 2, 48, 2, 128}},
	"bootstrap":  {sampleBootstrap, adaptDecoder(DecodeBootstrap), 27, []int{8, 4, 20, 2, 48, 2, 128}},
}

func adaptDecoder[P payload](decode func([]byte) (P, error)) func([]byte) (payload, error) {
	return func(b []byte) (payload, error) { return decode(b) }
}

func TestMalformedPayloadsAreRejected(t *testing.T) {
	for name, c := range payloadCases {
		t.Run(name, func(t *testing.T) {
			valid := c.sample.Encode()
			assertEqual(t, must(c.decode(valid)), c.sample)
			wrongTag := append([]byte("Y"), valid[1:]...)
			for _, invalid := range [][]byte{nil, valid[:len(valid)-1], append(valid, 0), wrongTag} {
				if _, err := c.decode(invalid); err == nil {
					t.Errorf("accepted %x", invalid)
				}
			}
			offset := c.tagSize
			for _, size := range c.fieldSizes {
				zeroed := slices.Clone(valid)
				clear(zeroed[offset : offset+max(size, -size)])
				if _, err := c.decode(zeroed); (err == nil) != (size < 0) {
					t.Errorf("zeros at offset %d: %v", offset, err)
				}
				offset += max(size, -size)
			}
			assertEqual(t, offset, len(valid))
		})
	}
}

func TestSameDomainRouteIsInvalid(t *testing.T) {
	m := sampleMessage
	m.Route.Destination = m.Route.Source
	if m.Validate() == nil {
		t.Fatal("Validate accepted equal source and destination domains")
	}
}

func TestInvalidMembershipIsRejected(t *testing.T) {
	for name, corrupt := range map[string]func(*Membership){
		"unknown action":    func(m *Membership) { m.Action = 3 },
		"negated y":         func(m *Membership) { m.Key[0] ^= flagLargerY },
		"mismatched x":      func(m *Membership) { m.Key[47]++ },
		"y off the curve":   func(m *Membership) { m.KeyEIP2537[127]++ },
		"nonzero padding":   func(m *Membership) { m.KeyEIP2537[64] = 1 },
		"flags in x":        func(m *Membership) { m.KeyEIP2537[16] |= flagCompressed },
		"point at infinity": func(m *Membership) { m.Key, m.KeyEIP2537 = PublicKey{0xc0}, [128]byte{} },
	} {
		m := sampleChange
		corrupt(&m)
		if m.Validate() == nil {
			t.Errorf("accepted %s", name)
		}
	}
}

func FuzzPayloads(f *testing.F) {
	for _, c := range payloadCases {
		f.Add(c.sample.Encode())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for name, c := range payloadCases {
			if p, err := c.decode(data); err == nil && !bytes.Equal(p.Encode(), data) {
				t.Fatalf("a %s has a second encoding", name)
			}
		}
	})
}
