package xita

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
)

var encodeBase64 = base64.StdEncoding.EncodeToString

// buildSampleEnvelopes returns the JSON of buildSampleFrames.
func buildSampleEnvelopes() []string {
	route, signature := sampleRoute.String(), encodeBase64(sampleSignature.Compressed())
	signed := fmt.Sprintf(`"signer":"0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed","signature":%q`, signature)
	request := fmt.Sprintf(`{"type":"iln_quorum_request","ilnQuorumRequest":{"route":%q,"messageId":"%s",`+
		`"sourceBlockNumber":1200,"routeId":"0x%s","sourceDomain":7,"destinationDomain":9`,
		route, common.Hash{6}, sampleID)
	change, fee := encodeBase64(sampleChange.Encode()), encodeBase64(sampleFee.Encode())
	return []string{
		fmt.Sprintf(`{"type":"iln_checkpoint_vote","ilnCheckpointVote":{"route":%q,"payload":%q,%s}}`,
			route, encodeBase64(sampleMessage.Encode()), signed),
		fmt.Sprintf(`{"type":"iln_completed_quorum","ilnCompletedQuorum":%s}`,
			must(json.Marshal(sampleAttestation.Document("hub")))),
		request + `}}`,
		request + fmt.Sprintf(`,"sourceTxHash":"%s"}}`, common.Hash{9}),
		fmt.Sprintf(`{"type":"iln_route_notice","ilnRouteNotice":{"sourceNetwork":"alpha","sourceDomain":7,`+
			`"destinationDomain":9,"routeId":"0x%s","gateway":"%s"}}`, sampleID, sampleSigner.Hex()),
		fmt.Sprintf(`{"type":"request","request":{"chain":"alpha","payload":%q,"candidateSignature":%q}}`,
			change, signature),
		fmt.Sprintf(`{"type":"request","request":{"chain":"alpha","payload":%q,"forced":true}}`, change),
		fmt.Sprintf(`{"type":"vote","vote":{"chain":"alpha","payload":%q,%s}}`, change, signed),
		fmt.Sprintf(`{"type":"governance_proposal","governanceProposal":{"payload":%q}}`, fee),
		fmt.Sprintf(`{"type":"governance_vote","governanceVote":{"payload":%q,%s}}`, fee, signed),
	}
}

func TestFrameWireFormat(t *testing.T) {
	envelopes := buildSampleEnvelopes()
	for i, frame := range buildSampleFrames() {
		text := envelopes[i]
		assertEqual(t, string(MarshalEnvelope(frame)), text)
		wrapped := append([]byte{0x0a, byte(len(text)) | 0x80, byte(len(text) >> 7)}, text...)
		assertEqual(t, EncodeFrame(frame), wrapped)
		assertEqual(t, must(DecodeFrame(wrapped)), frame)
	}
}

func TestVotesAreSentCompressed(t *testing.T) {
	vote := Vote{Message: sampleMessage, Signer: sampleSigner, Signature: sampleSignature}
	assertEqual(t, string(MarshalEnvelope(vote)), buildSampleEnvelopes()[0])
}

func TestVoteCarriesSourceTxHash(t *testing.T) {
	vote := Vote{sampleMessage, sampleSigner, sampleSignature.Compressed(), common.Hash{0xab}}
	text := replaceOnce(t, buildSampleEnvelopes()[0], `}}`, `,"sourceTxHash":"0xab`+strings.Repeat("0", 62)+`"}}`)
	assertEqual(t, string(MarshalEnvelope(vote)), text)
	assertEqual(t, must(UnmarshalEnvelope([]byte(text))), Frame(vote))
}

func TestEnvelopeVariantsAreAccepted(t *testing.T) {
	for _, c := range []struct {
		sampleIndex int
		old, new    string
	}{
		{0, `"ilnCheckpointVote"`, `"extra":[1],"ILNCHECKPOINTVOTE"`},
		{0, sampleSigner.Hex(), strings.ToLower(sampleSigner.Hex())},
		{0, sampleRoute.String(), "base_to_xgr"},
		{0, `}}`, `,"sourceTxHash":""}}`},
		{0, `}}`, `,"sourceTxHash":7}}`},
		{2, `}}`, `,"sourceTxHash":"0x` + strings.Repeat("1", 63) + `z"}}`},
		{2, sampleRoute.String(), "base_to_xgr"},
		{2, `,"routeId":"0x` + sampleID + `","sourceDomain":7,"destinationDomain":9`, ""},
		{6, `"forced"`, `"candidateSignature":"","forced"`},
	} {
		text := replaceOnce(t, buildSampleEnvelopes()[c.sampleIndex], c.old, c.new)
		assertEqual(t, must(UnmarshalEnvelope([]byte(text))), buildSampleFrames()[c.sampleIndex])
	}
}

func TestUnsupportedFramesAreSkipped(t *testing.T) {
	ecdsaPayload := encodeBase64(append([]byte(ecdsaTag), sampleMessage.Encode()[22:]...))
	xdcFee := sampleFee
	xdcFee.SourceChainID, xdcFee.SourceDomain = 50, 50
	fee := encodeBase64(xdcFee.Encode())
	change := encodeBase64(append([]byte("XITA_ECDSA_MEMBERSHIP_V2"), make([]byte, 69)...))
	signed := fmt.Sprintf(`"signer":"%s","signature":%q`, sampleSigner, encodeBase64(make([]byte, 65)))
	for _, text := range []string{
		fmt.Sprintf(`{"type":"request","request":{"chain":"xdc","payload":%q,"candidateSignature":%q}}`,
			change, encodeBase64(make([]byte, 65))),
		fmt.Sprintf(`{"type":"vote","vote":{"chain":"xdc","payload":%q,%s}}`, change, signed),
		fmt.Sprintf(`{"type":"governance_proposal","governanceProposal":{"payload":%q}}`, fee),
		fmt.Sprintf(`{"type":"governance_vote","governanceVote":{"payload":%q,%s}}`, fee, signed),
		`{"type":"checkpoint_vote","checkpointVote":{}}`,
		`{"type":"from_the_future","vote":7}`,
		`{"type":"iln_checkpoint_vote","ilnCheckpointVote":{"payload":"` + ecdsaPayload + `","signature":"AAAA"}}`,
		`{"type":"iln_completed_quorum","ilnCompletedQuorum":{"version":"` + ecdsaTag +
			`","aggregateSignature":"","signatures":[]}}`,
	} {
		if _, err := UnmarshalEnvelope([]byte(text)); !errors.Is(err, ErrSkipped) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestMalformedEnvelopes(t *testing.T) {
	signature := encodeBase64(sampleSignature.Compressed())
	for _, c := range []struct {
		sampleIndex int
		old, new    string
	}{
		{0, `}}`, `}`},
		{0, `"ilnCheckpointVote"`, `"vote"`},
		{0, signature, encodeBase64(sampleSignature)},
		{0, sampleSigner.Hex(), common.Address{}.Hex()},
		{0, `"payload":"`, `"payload":"AAAA`},
		{1, `"setId":3`, `"setId":4`},
		{1, `"hub"`, `""`},
		{2, `1200`, `0`},
		{2, `1200`, `-1`},
		{4, `"alpha"`, `"../alpha"`},
		{4, `"alpha"`, `"` + strings.Repeat("a", MaxNetworkName+1) + `"`},
		{4, `"sourceDomain":7`, `"sourceDomain":0`},
		{5, signature, "AAAA"},
		{7, `"alpha"`, `""`},
		{8, `"payload":"`, `"payload":"AAAA`},
		{9, signature, ""},
	} {
		text := replaceOnce(t, buildSampleEnvelopes()[c.sampleIndex], c.old, c.new)
		if frame, err := UnmarshalEnvelope([]byte(text)); frame != nil || err == nil || errors.Is(err, ErrSkipped) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestEnvelopeSizeLimit(t *testing.T) {
	text := buildSampleEnvelopes()[0]
	text += strings.Repeat(" ", MaxEnvelope-len(text))
	must(DecodeFrame(append([]byte{0x0a, 0x80, 0x80, 0x08}, text...)))
	_, err := DecodeFrame(append([]byte{0x0a, 0x81, 0x80, 0x08}, text+" "...))
	assertEqual(t, err, ErrTooLarge)
	_, err = UnmarshalEnvelope([]byte(text + " "))
	assertEqual(t, err, ErrTooLarge)
}

func replaceOnce(t *testing.T, text, old, replacement string) string {
	t.Helper()
	assertEqual(t, strings.Count(text, old), 1)
	return strings.Replace(text, old, replacement, 1)
}

func FuzzFrame(f *testing.F) {
	for _, frame := range buildSampleFrames() {
		f.Add(EncodeFrame(frame))
		f.Add(MarshalEnvelope(frame))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, decode := range []func([]byte) (Frame, error){DecodeFrame, UnmarshalEnvelope} {
			if frame, err := decode(data); err == nil {
				assertEqual(t, must(DecodeFrame(EncodeFrame(frame))), frame)
			}
		}
	})
}
