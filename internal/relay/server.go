package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const (
	// MaxBodyBytes is the size of the largest message.
	MaxBodyBytes = xita.MaxEnvelope
	// requestTimeout bounds the wait for a registry refresh.
	requestTimeout = 20 * time.Second
)

// Validator is the worker behind the server. It is safe for concurrent use.
type Validator interface {
	// GetAuthorizations returns the relayer authorization of each direction. It is zero if the direction's registry
	// does not respond.
	GetAuthorizations(ctx context.Context) map[messages.Direction]messages.Authorization
	Direction(route xita.RouteKey) messages.Direction
	RequestQuorum(ctx context.Context, candidate messages.Candidate) error
	Deliver(inbound messages.InboundFrames) bool
}

// Server serves POST /message.
type Server struct {
	self       common.Address
	validator  Validator
	nonces     *nonceTracker
	onResponse func(status int)
}

// NewServer returns the server of the validator whose address is self. It calls onResponse with the status of each
// response.
func NewServer(
	self common.Address, validator Validator, db *store.Store, onResponse func(status int),
) (*Server, error) {
	nonces, err := loadNonces(db)
	return &Server{self, validator, nonces, onResponse}, err
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	status, err := s.processMessage(ctx, r.Header, http.MaxBytesReader(w, r.Body, MaxBodyBytes))
	reply := map[string]string{"status": "accepted"}
	if err != nil {
		reply = map[string]string{"error": err.Error()}
	}
	s.onResponse(status)
	w.Header().Set("Content-Type", "application/json")
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Trestle")
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // Fails only if the client has disconnected.
}

// processMessage authenticates, authorizes and dispatches one message, and returns its HTTP status.
//
// SECURITY: header and bodyReader are untrusted. The signature and the nonce are checked before a registry is queried,
// and the body is decoded only for an authorized signer.
func (s *Server) processMessage(
	ctx context.Context, header http.Header, bodyReader io.Reader,
) (status int, rejection error) {
	body, err := io.ReadAll(bodyReader)
	if errors.As(err, new(*http.MaxBytesError)) {
		return http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over the limit of %d bytes", MaxBodyBytes)
	} else if err != nil {
		return http.StatusBadRequest, errors.New("the request body is incomplete")
	}
	auth, err := VerifyMessage(header, s.self, body, time.Now())
	if err != nil {
		return http.StatusUnauthorized, err
	}
	if !s.nonces.recordRecent(auth) {
		return http.StatusUnauthorized, errReplayed
	}

	authorizations := s.validator.GetAuthorizations(ctx)
	if authorizations[messages.SpokeToHub].IsListed(auth.Signer) ||
		authorizations[messages.HubToSpoke].IsListed(auth.Signer) {
		switch err := s.nonces.consume(auth, time.Now()); {
		case errors.Is(err, errReplayed):
			return http.StatusUnauthorized, err
		case errors.Is(err, errTooManyNonces):
			return http.StatusTooManyRequests, err
		case err != nil:
			return http.StatusInternalServerError, errors.New("the validator cannot write to its store")
		}
	}
	if status, err := authorize(auth.Signer, authorizations, messages.Directions()...); err != nil {
		return status, err
	}

	frame, err := xita.UnmarshalEnvelope(body)
	if err != nil {
		// The decoder's error may quote the body, so it is not returned.
		return http.StatusBadRequest, errors.New("the body is not a well-formed envelope of the Direct-BLS protocol")
	}
	if route, hasRoute := getFrameRoute(frame); hasRoute {
		if status, err := authorize(auth.Signer, authorizations, s.validator.Direction(route)); err != nil {
			return status, err
		}
	}
	return s.dispatchFrame(ctx, auth.Signer, frame)
}

// authorize returns a nil error if one of directions authorizes signer. It returns 403 only if all of them have a
// current snapshot, and otherwise 500.
func authorize(
	signer common.Address, authorizations map[messages.Direction]messages.Authorization,
	directions ...messages.Direction,
) (int, error) {
	status, rejection := http.StatusForbidden, fmt.Errorf("%s is not a relayer that both chains list", signer)
	for _, direction := range directions {
		switch authorization := authorizations[direction]; {
		case authorization.IsAuthorized(signer):
			return 0, nil
		case !authorization.IsServing():
			status, rejection = http.StatusInternalServerError, errors.New("the validator has no current list of "+
				"relayers: try again later")
		}
	}
	return status, rejection
}

func getFrameRoute(frame xita.Frame) (route xita.RouteKey, hasRoute bool) {
	switch f := frame.(type) {
	case xita.QuorumRequest:
		return f.Route, true
	case xita.RouteNotice:
		return f.Route, true
	case xita.Vote:
		return f.Message.Route, true
	case xita.CompletedQuorum:
		return f.Message.Route, true
	}
	return route, false
}

func (s *Server) dispatchFrame(
	ctx context.Context, relayer common.Address, frame xita.Frame,
) (status int, rejection error) {
	request, isRequest := frame.(xita.QuorumRequest)
	if !isRequest {
		inbound := messages.InboundFrames{Frames: []xita.Frame{frame}, Via: "relayer/" + relayer.Hex(), IsDirect: true}
		if !s.validator.Deliver(inbound) {
			return http.StatusServiceUnavailable, errors.New("the validator does not serve this route, or is busy")
		}
		return http.StatusAccepted, nil
	}
	candidate := messages.Candidate{Route: request.Route, MessageID: request.MessageID, Block: request.SourceBlock}
	err := s.validator.RequestQuorum(ctx, candidate)
	switch {
	case err == nil:
		return http.StatusAccepted, nil
	case errors.Is(err, messages.ErrHintQueueFull), errors.Is(err, messages.ErrRequestQueueFull):
		return http.StatusTooManyRequests, err
	case errors.Is(err, supervisor.ErrUnavailable), errors.Is(err, supervisor.ErrBusy), ctx.Err() != nil:
		return http.StatusServiceUnavailable, err
	}
	return http.StatusUnprocessableEntity, err
}
