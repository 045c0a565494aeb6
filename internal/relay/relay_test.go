package relay

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey(n byte) *ecdsa.PrivateKey {
	return must(crypto.ToECDSA(common.LeftPadBytes([]byte{n}, 32)))
}

func getAddress(key *ecdsa.PrivateKey) common.Address { return crypto.PubkeyToAddress(key.PublicKey) }

var (
	relayer, unlisted = newKey(1), newKey(3)
	self              = getAddress(newKey(2))
	toHub             = xita.RouteKey{Source: 2, Destination: 1, ID: common.Hash{1}}
	toSpoke           = xita.RouteKey{Source: 1, Destination: 2, ID: common.Hash{1}}
	request           = xita.MarshalEnvelope(xita.QuorumRequest{
		Route: toHub, MessageID: common.Hash{7}, SourceBlock: 9,
	})
	authorized = messages.Authorization{
		Snapshot: &messages.RelayerSnapshot{Members: []common.Address{getAddress(relayer)}},
	}
)

// fakeValidator records what reaches the worker.
type fakeValidator struct {
	*Server
	db                               *store.Store
	spokeToHub, hubToSpoke           messages.Authorization
	registryQueryCount, handledCount atomic.Int64
	inbound                          messages.InboundFrames
	rejection                        error
}

func newFakeValidator() *fakeValidator {
	v := &fakeValidator{db: store.New(new(kv.Memory)), spokeToHub: authorized, hubToSpoke: authorized}
	v.restart()
	return v
}

func (v *fakeValidator) restart() { v.Server = must(NewServer(self, v, v.db, func(int) {})) }

func (v *fakeValidator) GetAuthorizations(context.Context) map[messages.Direction]messages.Authorization {
	v.registryQueryCount.Add(1)
	return map[messages.Direction]messages.Authorization{
		messages.SpokeToHub: v.spokeToHub, messages.HubToSpoke: v.hubToSpoke,
	}
}

func (*fakeValidator) Direction(route xita.RouteKey) messages.Direction {
	return chains.Policy{Hub: "hub", Networks: []chains.Network{{Name: "hub", Domain: 1}}}.Direction(route)
}

func (v *fakeValidator) RequestQuorum(context.Context, messages.Candidate) error {
	v.handledCount.Add(1)
	return v.rejection
}

func (v *fakeValidator) Deliver(inbound messages.InboundFrames) bool {
	v.inbound = inbound
	return v.rejection == nil
}

func (v *fakeValidator) post(auth MessageAuth, body []byte, headerEdits ...func(http.Header)) int {
	r, w := httptest.NewRequest(http.MethodPost, "/message", bytes.NewReader(body)), httptest.NewRecorder()
	auth.WriteHeaders(r.Header)
	for _, editHeader := range headerEdits {
		editHeader(r.Header)
	}
	v.ServeHTTP(w, r)
	return w.Code
}

func signAtOffset(offset time.Duration) MessageAuth {
	auth := MessageAuth{Time: uint64(time.Now().Add(offset).UnixMilli()), Nonce: newRandomNonce()}
	return auth.withSignature(relayer, self, request)
}

func assertEqual(t *testing.T, description string, actual, expected int) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: got %d, expected %d", description, actual, expected)
	}
}

func TestInvalidSignatureGets401WithoutRefresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newFakeValidator()
		setHeader := func(name, value string) func(http.Header) { return func(h http.Header) { h.Set(name, value) } }
		for description, status := range map[string]int{
			"another body":      v.post(signAtOffset(0), append(request[:len(request):len(request)], ' ')),
			"another recipient": v.post(SignMessage(relayer, common.Address{1}, request), request),
			"another signer": v.post(SignMessage(unlisted, self, request), request,
				setHeader(headerSigner, getAddress(relayer).Hex())),
			"another nonce": v.post(signAtOffset(0), request, setHeader(headerNonce, newRandomNonce().Hex())),
			"another time": v.post(signAtOffset(time.Second), request,
				setHeader(headerTime, fmt.Sprint(time.Now().UnixMilli()))),
			"too old":        v.post(signAtOffset(-MaxSkew-time.Millisecond), request),
			"too new":        v.post(signAtOffset(MaxSkew+time.Millisecond), request),
			"no headers":     v.post(MessageAuth{}, request, func(h http.Header) { clear(h) }),
			"zero signature": v.post(signAtOffset(0), request, setHeader(headerSignature, strings.Repeat("00", 65))),
		} {
			assertEqual(t, description, status, 401)
		}
		assertEqual(t, "too large", v.post(signAtOffset(0), make([]byte, MaxBodyBytes+1)), 413)
		assertEqual(t, "registry queries", int(v.registryQueryCount.Load()), 0)

		assertEqual(t, "oldest accepted time", v.post(signAtOffset(-MaxSkew), request), 202)
		assertEqual(t, "newest accepted time", v.post(signAtOffset(MaxSkew), request), 202)
		raw := signAtOffset(0)
		raw.Signature[64] -= 27
		assertEqual(t, "unprefixed upper-case hex, and v as 0 or 1",
			v.post(raw, request, setHeader(headerSignature, fmt.Sprintf("%X", raw.Signature))), 202)
	})
}

func TestReplayGets401WithoutRefresh(t *testing.T) {
	v := newFakeValidator()
	for signer, firstStatus := range map[*ecdsa.PrivateKey]int{relayer: 202, unlisted: 403} {
		auth := SignMessage(signer, self, request)
		assertEqual(t, "first request", v.post(auth, request), firstStatus)
		assertEqual(t, "replay", v.post(auth, request), 401)
	}
	assertEqual(t, "registry queries", int(v.registryQueryCount.Load()), 2)
}

func TestConcurrentDuplicatesAreHandledOnce(t *testing.T) {
	v, auth := newFakeValidator(), signAtOffset(0)
	var group sync.WaitGroup
	for range 32 {
		group.Go(func() { v.nonces.recent.Purge(); v.post(auth, request) })
	}
	group.Wait()
	assertEqual(t, "handled requests", int(v.handledCount.Load()), 1)
}

func TestUnlistedSignersCannotEvictNonces(t *testing.T) {
	v, auth := newFakeValidator(), signAtOffset(0)
	assertEqual(t, "first request", v.post(auth, request), 202)
	assertEqual(t, "an unlisted signer", v.post(SignMessage(unlisted, self, request), request), 403)
	for range 2 * maxRecentNonces {
		v.nonces.recordRecent(MessageAuth{
			Signer: common.Address(newRandomNonce().Bytes()), Time: auth.Time, Nonce: auth.Nonce,
		})
	}
	assertEqual(t, "replay", v.post(auth, request), 401)
	assertEqual(t, "new nonce", v.post(signAtOffset(0), request), 202)
	assertEqual(t, "recent nonces", v.nonces.recent.Len(), maxRecentNonces)
	assertEqual(t, "tracked signers", len(v.nonces.bySigner), 1)
}

func TestReplayIsRejectedAfterRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, auths := newFakeValidator(), []MessageAuth{
			signAtOffset(20 * time.Second), signAtOffset(0), signAtOffset(-time.Second),
		}
		for _, auth := range auths {
			assertEqual(t, "first request", v.post(auth, request), 202)
		}
		v.restart()
		for _, auth := range auths {
			assertEqual(t, "after the restart", v.post(auth, request), 401)
		}
		assertEqual(t, "registry queries", int(v.registryQueryCount.Load()), 3)
		assertEqual(t, "later message time", v.post(signAtOffset(20*time.Second+time.Millisecond), request), 202)
	})
}

func TestNonceEvictionPermitsNoReplay(t *testing.T) {
	n, now := must(loadNonces(store.New(new(kv.Memory)))), time.UnixMilli(1e12)
	consume := func(signer byte, signedAt time.Time, nonce common.Hash) error {
		return n.consume(MessageAuth{Signer: common.Address{signer}, Time: uint64(signedAt.UnixMilli()), Nonce: nonce},
			signedAt)
	}
	firstNonce := newRandomNonce()
	err := consume(1, now, firstNonce)
	for range MaxLiveNonces - 1 {
		err = errors.Join(err, consume(1, now, newRandomNonce()))
	}
	overflowErr := consume(1, now.Add(MaxSkew), newRandomNonce())
	if err != nil || !errors.Is(overflowErr, errTooManyNonces) {
		t.Errorf("got %v, then %v", err, overflowErr)
	}
	if err := errors.Join(consume(2, now, firstNonce),
		consume(1, now.Add(MaxSkew+time.Millisecond), newRandomNonce())); err != nil {
		t.Errorf("another relayer, and the same one later: %v", err)
	}
	if err := consume(1, now, firstNonce); !errors.Is(err, errReplayed) {
		t.Errorf("with the clock set back: %v", err)
	}
}

func TestMissingSnapshotGets500(t *testing.T) {
	expired := messages.Authorization{Snapshot: authorized.Snapshot, IsExpired: true}
	for _, authorization := range []messages.Authorization{{}, expired} {
		v, auth := newFakeValidator(), signAtOffset(0)
		v.spokeToHub, v.hubToSpoke = authorization, authorization
		assertEqual(t, "a relayer", v.post(auth, request), 500)
		assertEqual(t, "an unlisted signer", v.post(SignMessage(unlisted, self, request), request), 500)
		assertEqual(t, "a bad signature", v.post(signAtOffset(time.Hour), request), 401)
		v.spokeToHub = authorized
		assertEqual(t, "a replay after the recovery", v.post(auth, request), 401)
		assertEqual(t, "handled requests", int(v.handledCount.Load()), 0)
	}
}

func TestAuthorizationIsPerDirection(t *testing.T) {
	v, spokeRequest := newFakeValidator(), xita.MarshalEnvelope(xita.QuorumRequest{
		Route: toSpoke, MessageID: common.Hash{7}, SourceBlock: 9,
	})
	v.hubToSpoke = messages.Authorization{Snapshot: &messages.RelayerSnapshot{}}
	assertEqual(t, "authorized direction", v.post(signAtOffset(0), request), 202)
	assertEqual(t, "unauthorized direction", v.post(SignMessage(relayer, self, spokeRequest), spokeRequest), 403)
	v.hubToSpoke = messages.Authorization{}
	assertEqual(t, "direction without a snapshot", v.post(SignMessage(relayer, self, spokeRequest), spokeRequest), 500)
}

func TestDispatchAndErrorStatuses(t *testing.T) {
	v, notice := newFakeValidator(), xita.RouteNotice{Network: "spoke", Route: toHub, Gateway: common.Address{5}}
	post := func(body []byte) int { return v.post(SignMessage(relayer, self, body), body) }
	assertEqual(t, "valid envelope", post(xita.MarshalEnvelope(notice)), 202)
	if inbound := v.inbound; len(inbound.Frames) != 1 || inbound.Frames[0] != notice ||
		inbound.Via != "relayer/"+getAddress(relayer).Hex() || inbound.Sender != (common.Address{}) {
		t.Errorf("got %+v", inbound)
	}
	assertEqual(t, "malformed envelope", post([]byte(`{"type":"iln_quorum_request"}`)), 400)
	v.rejection = messages.ErrRequestQueueFull
	assertEqual(t, "a full queue", post(request), 429)
	v.rejection = messages.ErrRequestConflict
	assertEqual(t, "a conflict", post(request), 422)
	assertEqual(t, "a full mailbox", post(xita.MarshalEnvelope(notice)), 503)
}

func TestClientRoundTripAndRedaction(t *testing.T) {
	var responder atomic.Pointer[func(Challenge) any]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		switch r.URL.Path {
		case "/hunter2/identity":
			var challenge Challenge
			_ = json.Unmarshal(body, &challenge)
			_ = json.NewEncoder(w).Encode((*responder.Load())(challenge))
		case "/hunter2/message":
			if auth, err := VerifyMessage(r.Header, getAddress(relayer), body, time.Now()); err != nil ||
				auth.Signer != self {
				http.Redirect(w, r, "/hunter2/elsewhere", http.StatusTemporaryRedirect)
			}
		}
	}))
	defer server.Close()
	client := NewClient("one",
		chains.Secret(strings.Replace(server.URL, "//", "//u:hunter2@", 1)+"/hunter2/?k=hunter2"), newKey(2))
	prove := func(respond func(Challenge) any) (common.Address, error) {
		responder.Store(&respond)
		return client.Prove(t.Context())
	}
	var previousProof Proof
	actual, err := prove(func(c Challenge) any { previousProof = c.Sign(relayer); return previousProof })
	if actual != getAddress(relayer) || err != nil {
		t.Errorf("got %s, %v", actual, err)
	}
	frame := must(xita.UnmarshalEnvelope(request))
	if err := client.Send(t.Context(), getAddress(relayer), frame); err != nil {
		t.Error(err)
	}
	failures := []error{client.Send(t.Context(), self, frame)}
	for _, forgeProof := range []func(Challenge) any{
		func(Challenge) any { return previousProof },
		func(c Challenge) any { return Proof{getAddress(relayer), c.Sign(unlisted).Signature} },
		func(Challenge) any { return "hunter2" },
	} {
		_, err := prove(forgeProof)
		failures = append(failures, err)
	}
	server.Close()
	for i, err := range append(failures, client.Send(t.Context(), self, frame)) {
		if err == nil || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "127.0.0.1") {
			t.Errorf("failure %d: %v", i, err)
		}
	}
}

func TestClientRejectsLargeResponses(t *testing.T) {
	for expectedError, addPadding := range map[string]func(http.ResponseWriter){
		"HeadersTooLarge": func(w http.ResponseWriter) { w.Header().Set("X-Pad", strings.Repeat("x", 64<<10)) },
		"limit of 4 KiB":  func(w http.ResponseWriter) { _, _ = io.WriteString(w, strings.Repeat(" ", 4<<10)) },
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			addPadding(w)
			NewRelayerHandler(relayer, nil).ServeHTTP(w, r)
		}))
		defer server.Close()
		_, err := NewClient("one", chains.Secret(server.URL), newKey(2)).Prove(t.Context())
		if err == nil || !strings.Contains(err.Error(), expectedError) {
			t.Errorf("expected %s, got %v", expectedError, err)
		}
	}
}

func TestDocumentedExampleMatches(t *testing.T) {
	page := string(must(os.ReadFile("../../docs/relayers.md")))
	auth := MessageAuth{
		Time: 1_800_000_000_000, Nonce: common.Hash(bytes.Repeat([]byte{0x11}, 32)),
	}.withSignature(relayer, self, request)
	challenge, header := Challenge{self, auth.Nonce}, http.Header{}
	auth.WriteHeaders(header)
	parts := []string{string(request), auth.formatSignedText(self, request), challenge.formatSignedText()}
	for name := range header {
		parts = append(parts, name+": "+header.Get(name))
	}
	for _, part := range append(parts, string(must(json.Marshal(challenge))),
		string(must(json.Marshal(challenge.Sign(relayer))))) {
		if !strings.Contains(page, part) {
			t.Errorf("docs/relayers.md does not contain\n%s", part)
		}
	}
}

func FuzzVerify(f *testing.F) {
	now := time.UnixMilli(1e12)
	auth := MessageAuth{Time: 1e12}.withSignature(relayer, self, request)
	f.Add("1000000000000", auth.Nonce.Hex(), fmt.Sprintf("%x", auth.Signature), request)
	f.Fuzz(func(t *testing.T, signedAt, nonce, signature string, body []byte) {
		header := http.Header{
			headerSigner: {auth.Signer.Hex()}, headerTime: {signedAt}, headerNonce: {nonce},
			headerSignature: {signature},
		}
		if actual, err := VerifyMessage(header, self, body, now); err == nil &&
			(actual.Time != auth.Time || actual.Nonce != auth.Nonce || !bytes.Equal(body, request)) {
			t.Errorf("accepted %+v", actual)
		}
	})
}
