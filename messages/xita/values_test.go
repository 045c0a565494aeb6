package xita

import (
	"encoding/json"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"pgregory.net/rapid"
)

const sampleID = "ab00000000000000000000000000000000000000000000000000000000000001"

func TestRouteNames(t *testing.T) {
	assertEqual(t, sampleRoute.String(), "iln_7_9_"+sampleID)
	assertEqual(t, must(ParseRouteKey(strings.ToUpper(" iln_7_9_"+sampleID+"\r\n"))), sampleRoute)
	for _, invalid := range []string{
		"", "base_to_xgr", "iln_07_9_" + sampleID, "iln_+7_9_" + sampleID, "iln_0_9_" + sampleID, "xln_7_9_" + sampleID,
		"iln_4294967296_9_" + sampleID, "iln_7_9_0x" + sampleID, "iln_7_9_" + sampleID[1:], "iln_7_9_zz" + sampleID[2:],
		"iln_7_9_" + strings.Repeat("0", 64), "iln_7_9_" + sampleID + "_",
	} {
		if _, err := ParseRouteKey(invalid); err == nil {
			t.Errorf("accepted %q", invalid)
		}
	}
}

func TestRouteOrder(t *testing.T) {
	expected := []RouteKey{
		{2, 9, common.Hash{9}}, {10, 1, common.Hash{9}}, {10, 2, common.Hash{1}}, {10, 2, common.Hash{2}},
	}
	got := []RouteKey{expected[3], expected[1], expected[2], expected[0]}
	slices.SortFunc(got, RouteKey.Compare)
	assertEqual(t, got, expected)
}

func TestValuesAsJSON(t *testing.T) {
	type values struct {
		Route, None RouteKey
		Fee         Wei
		Key         PublicKey
	}
	in := values{Route: sampleRoute, Fee: WeiFromBig(big.NewInt(1000)), Key: sampleKey}
	text := must(json.Marshal(in))
	assertEqual(t, string(text),
		`{"Route":"iln_7_9_`+sampleID+`","None":"","Fee":"1000","Key":"0x97`+generatorX[2:]+`"}`)
	var out values
	assertEqual(t, json.Unmarshal(text, &out), nil)
	assertEqual(t, out, in)

	var key PublicKey
	assertEqual(t, key.UnmarshalText([]byte(strings.ToUpper("97"+generatorX[2:]))), nil)
	assertEqual(t, key, sampleKey)
	for _, invalid := range []string{"", "0x", generatorX + "00", generatorX[2:] + "zz"} {
		if key.UnmarshalText([]byte(invalid)) == nil {
			t.Errorf("accepted the key %q", invalid)
		}
	}
}

func TestWeiRange(t *testing.T) {
	limit := new(big.Int).Lsh(big.NewInt(1), 256)
	largest := new(big.Int).Sub(limit, big.NewInt(1))
	assertEqual(t, must(ParseWei(largest.String())).Big(), largest)
	for _, invalid := range []string{"", "-1", "+1", "1e3", "0x10", "1_000", "1.0", limit.String()} {
		if _, err := ParseWei(invalid); err == nil {
			t.Errorf("accepted %q", invalid)
		}
	}
}

func TestBitmap(t *testing.T) {
	assertEqual(t, NewBitmap([]int{0, 1}), Bitmap{0x03})
	assertEqual(t, NewBitmap([]int{8, 0}), Bitmap{0x01, 0x01})
	for _, invalid := range []Bitmap{nil, {0}, {0, 1}, {0x02, 0x01}, {1, 0, 0}} {
		if _, err := invalid.Indexes(9); err == nil {
			t.Errorf("accepted %x", invalid)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 300).Draw(t, "n")
		indexes := rapid.SliceOfNDistinct(rapid.IntRange(0, n-1), 1, n, rapid.ID).Draw(t, "indexes")
		if got := must(NewBitmap(indexes).Indexes(n)); !slices.Equal(got, slices.Sorted(slices.Values(indexes))) {
			t.Fatalf("got %v", got)
		}
	})
}

func TestThresholdIsTwoThirdsRoundedUp(t *testing.T) {
	for n := 1; n <= 300; n++ {
		if k := Threshold(n); 3*k < 2*n || 3*(k-1) >= 2*n {
			t.Fatalf("%d of %d", k, n)
		}
	}
}

func TestSignatureForms(t *testing.T) {
	for _, c := range []struct {
		y1, y0, flags byte
	}{{0x01, 0x19, 0x80}, {0x19, 0x01, 0xa0}, {0, 0x19, 0xa0}, {0, 0x01, 0x80}} {
		expected := newSignature(1, 2)
		expected[0] |= c.flags
		assertEqual(t, newSignature(1, 2, c.y1, c.y0).Compressed(), expected)
		assertEqual(t, expected.Compressed(), expected)
	}
	assertEqual(t, Signature{1}.Compressed(), nil)
	assertEqual(t, sampleSignature.Compressed().EIP2537(), nil)

	padded := sampleSignature.EIP2537()
	assertEqual(t, []byte{padded[15], padded[16], padded[80], padded[144], padded[208]}, []byte{0, 2, 1, 4, 0x10})
	assertEqual(t, must(SignatureFromEIP2537(padded)), sampleSignature)
	nonzeroPadding, outOfField := slices.Clone(padded), slices.Clone(padded)
	nonzeroPadding[70] = 1
	copy(outOfField[16:], modulus)
	for _, invalid := range [][]byte{nil, padded[1:], make([]byte, EIP2537Size), nonzeroPadding, outOfField} {
		if _, err := SignatureFromEIP2537(invalid); err == nil {
			t.Errorf("accepted %x", invalid)
		}
	}
}

func TestMetadataMatchesABIEncoder(t *testing.T) {
	var arguments abi.Arguments
	assertEqual(t, json.Unmarshal([]byte(`[{"type":"tuple","components":[{"name":"auth","type":"tuple","components":[
		{"name":"a","type":"uint64"},{"name":"b","type":"uint32"},{"name":"c","type":"uint32"},
		{"name":"d","type":"bytes32"},{"name":"e","type":"uint64"},{"name":"f","type":"uint64"},
		{"name":"g","type":"address"},{"name":"h","type":"address"},
		{"name":"i","type":"address"},{"name":"j","type":"address"},{"name":"k","type":"address"},
		{"name":"l","type":"uint256"},{"name":"m","type":"bytes32"}]},
		{"name":"bitmap","type":"bytes"},{"name":"signature","type":"bytes"}]}]`), &arguments), nil)
	type authorization struct {
		A             uint64
		B, C          uint32
		D             common.Hash
		E, F          uint64
		G, H, I, J, K common.Address
		L             *big.Int
		M             common.Hash
	}
	m := sampleMessage
	auth := authorization{
		m.SourceChainID, m.Route.Source, m.Route.Destination, m.Route.ID, m.SetID, m.SourceBlock,
		m.SourceRegistry, m.Gateway, m.SourceRouter, m.SourceMailbox, m.DestinationRouter, m.Fee.Big(), m.MessageID,
	}
	forms := map[Format][]byte{FormatCompressed: sampleSignature.Compressed(), FormatEIP2537: sampleSignature.EIP2537()}
	for format, signature := range forms {
		for _, lastIndex := range []int{1, 255, 256} {
			a := Attestation{m, NewBitmap([]int{0, lastIndex}), sampleSignature}
			assertEqual(t, a.Metadata(format), must(arguments.Pack(struct {
				Auth              authorization
				Bitmap, Signature []byte
			}{auth, a.Signers, signature})))
		}
	}
}

func TestMailboxMessage(t *testing.T) {
	sender, recipient := common.Hash{31: 0xaa}, common.Hash{31: 0xbb}
	raw := slices.Concat([]byte{3, 0, 0, 0, 5, 0, 0, 0, 7}, sender[:], []byte{0, 0, 0, 9}, recipient[:], []byte("body"))
	assertEqual(t, must(ParseMailboxMessage(raw)),
		MailboxMessage{crypto.Keccak256Hash(raw), 5, 7, sender, 9, recipient, []byte("body")})
	must(ParseMailboxMessage(raw[:77]))
	must(ParseMailboxMessage(common.RightPadBytes(raw, MaxMailboxMessage)))
	oversized := common.RightPadBytes(raw, MaxMailboxMessage+1)
	for _, invalid := range [][]byte{nil, raw[:76], oversized, append([]byte{2}, raw[1:]...)} {
		if _, err := ParseMailboxMessage(invalid); err == nil {
			t.Errorf("accepted %d bytes", len(invalid))
		}
	}
}

func FuzzValues(f *testing.F) {
	f.Add([]byte(sampleRoute.String()))
	f.Add([]byte("1000"))
	f.Add(sampleSignature.EIP2537())
	f.Add(common.RightPadBytes([]byte{3}, 80))
	f.Fuzz(func(t *testing.T, data []byte) {
		if key, err := ParseRouteKey(string(data)); err == nil {
			assertEqual(t, must(ParseRouteKey(key.String())), key)
		}
		if amount, err := ParseWei(string(data)); err == nil {
			assertEqual(t, strings.TrimLeft(amount.String(), "0"), strings.TrimLeft(string(data), "0"))
		}
		if signature, err := SignatureFromEIP2537(data); err == nil {
			assertEqual(t, signature.EIP2537(), data)
		}
		if indexes, err := Bitmap(data).Indexes(100); err == nil {
			assertEqual(t, NewBitmap(indexes), data)
		}
		if message, err := ParseMailboxMessage(data); err == nil {
			assertEqual(t, len(message.Body), len(data)-77)
		}
	})
}
