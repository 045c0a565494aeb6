package relay

import (
	"crypto/ecdsa"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/messages/xita"
)

// NewRelayerHandler serves the relayer's side of the protocol with key, as the devnet's relayers run it, and passes
// each authenticated frame to onFrame. It tracks no nonces, since a duplicate attestation is harmless.
func NewRelayerHandler(key *ecdsa.PrivateKey, onFrame func(from common.Address, frame xita.Frame)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /identity", func(w http.ResponseWriter, r *http.Request) {
		var challenge Challenge
		if json.NewDecoder(r.Body).Decode(&challenge) != nil {
			http.Error(w, "the body is not a challenge", http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(challenge.Sign(key)) // Fails only if the client has disconnected.
	})
	mux.HandleFunc("POST /message", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A truncated body fails signature verification.
		auth, err := VerifyMessage(r.Header, crypto.PubkeyToAddress(key.PublicKey), body, time.Now())
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		}
		frame, err := xita.UnmarshalEnvelope(body)
		if err != nil {
			http.Error(w, "the body is not an envelope", http.StatusBadRequest)
			return
		}
		onFrame(auth.Signer, frame)
		w.WriteHeader(http.StatusAccepted)
	})
	return http.MaxBytesHandler(mux, MaxBodyBytes)
}
