package xita

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
)

// checkDocument changes each member of document in turn. read must reject every change except to uncheckedMembers.
func checkDocument[D, V any](
	t *testing.T, document D, read func(D) (V, error), expected V, names string, uncheckedMembers ...string,
) {
	var members map[string]json.RawMessage
	assertEqual(t, json.Unmarshal(must(json.Marshal(document)), &members), nil)
	assertEqual(t, slices.Sorted(maps.Keys(members)), slices.Sorted(strings.FieldsSeq(names)))
	parse := func(members map[string]json.RawMessage) (V, error) {
		var d D
		assertEqual(t, json.Unmarshal(must(json.Marshal(members)), &d), nil)
		return read(d)
	}
	assertEqual(t, must(parse(members)), expected)
	for name, value := range members {
		changed, altered := maps.Clone(members), slices.Clone(value)
		offset := len(strings.TrimSuffix(string(value), `"`)) - 1
		if name == "aggregateSignature" {
			offset = 100 // in x: a wrong y of the right sign only shows when the signature is verified
		}
		altered[offset] = '5'
		if value[offset] == '5' {
			altered[offset] = '6'
		}
		changed[name] = altered
		if _, err := parse(changed); (err == nil) != slices.Contains(uncheckedMembers, name) {
			t.Errorf("changed %s: %v", name, err)
		}
	}
}

const proofNames = " payload signerBitmap aggregateSignature aggregateSignatureCompressed"

func TestAttestationDocument(t *testing.T) {
	checkDocument(t, sampleAttestation.Document("hub"), AttestationDocument.Attestation, sampleAttestation,
		`version chain destination originChainId originDomain destinationDomain routeId setId sourceBlockNumber registry
		gateway sourceRouter mailbox destinationRouter validatorFeeWei authorizedMessageId destinationIsm
		destinationRegistry`+proofNames, "destination", "signerBitmap")

	text := string(must(json.Marshal(sampleAttestation.Document("hub"))))
	for _, member := range []string{
		`"version":"XITA_DIRECT_MESSAGE_V1"`, `"validatorFeeWei":"200"`, `"signerBitmap":"0x0105"`, `"setId":3`,
		`"gateway":"` + sampleSigner.Hex() + `"`, `"chain":"iln_7_9_` + sampleID + `"`,
	} {
		if !strings.Contains(text, member) {
			t.Errorf("%s is not in %s", member, text)
		}
	}
}

func TestFeeQuorumDocument(t *testing.T) {
	q := FeeQuorum{sampleFee, Bitmap{3}, sampleSignature}
	checkDocument(t, q.Document(), FeeQuorumDocument.FeeQuorum, q,
		"version proposalId sourceChainId sourceDomain registry validatorFeeWei setId nonce validUntil"+proofNames,
		"signerBitmap")
}

func TestDocumentProof(t *testing.T) {
	for name, corrupt := range map[string]func(*AttestationDocument){
		"no signers":        func(d *AttestationDocument) { d.SignerBitmap = nil },
		"a leading zero":    func(d *AttestationDocument) { d.SignerBitmap = []byte{0, 3} },
		"the opposite sign": func(d *AttestationDocument) { d.AggregateSignatureCompressed[0] ^= flagLargerY },
	} {
		d := sampleAttestation.Document("hub")
		corrupt(&d)
		if _, err := d.Attestation(); err == nil || errors.Is(err, ErrSkipped) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
