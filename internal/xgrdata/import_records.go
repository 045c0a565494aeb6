package xgrdata

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

var errPathMismatch = newInvalidFileError("its content does not match its path")

func decodeRecord[T routeFile | voteFile | retryFile | xita.AttestationDocument](f file) (record T, err error) {
	if err := json.Unmarshal(f.data, &record); err != nil {
		return record, newInvalidFileError("it is not a valid record: %w", err)
	}
	return record, nil
}

func (im *importer) findNetwork(domain uint32) (chains.Network, error) {
	network, isKnown := im.Policy.Domain(domain)
	if !isKnown {
		return network, newInvalidFileError("the policy has no network of domain %d", domain)
	}
	return network, nil
}

// checkPolicy rejects a payload of another deployment.
func (im *importer) checkPolicy(m xita.DirectMessage) error {
	source, err := im.findNetwork(m.Route.Source)
	if err != nil {
		return err
	}
	destination, err := im.findNetwork(m.Route.Destination)
	if err == nil && (m.SourceChainID != source.ChainID || m.SourceRegistry != source.SourceRegistry ||
		m.DestinationRegistry != destination.ValidatorRegistry) {
		return newInvalidFileError("it is for another chain or registry than the policy's")
	}
	return err
}

// addRoute stores a route that the store lacks. The worker verifies it at startup and scans it from the activation
// height. Every record kind calls addRoute, so a missing catalog file loses no record.
func (im *importer) addRoute(key xita.RouteKey, gateway common.Address) (isAdded bool, err error) {
	if im.routes[key] {
		return false, nil
	}
	im.routes[key] = true
	if _, isStored, err := im.Store.LoadRoute(key); isStored || err != nil {
		return false, err
	}
	source, _ := im.Policy.Domain(key.Source)
	im.batch.PutRoute(store.Route{
		Route:         messages.Route{Key: key, Gateway: gateway},
		LaggingCursor: &messages.BlockID{Number: getPreviousBlock(source.Activation)},
	})
	return true, nil
}

func (im *importer) importRoute(f file) error {
	record, err := decodeRecord[routeFile](f)
	if err != nil {
		return err
	}
	key := xita.RouteKey{Source: record.SourceDomain, Destination: record.DestinationDomain, ID: record.RouteID}
	if _, err := xita.ParseRouteKey(key.String()); err != nil || record.Gateway == (xita.ChecksumAddress{}) {
		return newInvalidFileError("a domain, the route ID or the gateway is missing")
	}
	source, err := im.findNetwork(key.Source)
	switch {
	case err != nil:
		return err
	case !strings.EqualFold(f.name, buildRoutePath(record.SourceNetwork, source.SourceRegistry, key)):
		return newInvalidFileError("its content does not match its path, or its registry is not the policy's")
	}
	if isAdded, err := im.addRoute(key, common.Address(record.Gateway)); !isAdded {
		return cmp.Or(err, errAlreadyStored)
	}
	return nil
}

func (im *importer) importVote(f file) error {
	vote, err := im.verifyVote(f)
	if err != nil {
		return err
	}
	m := vote.Message
	if err := im.beginMessage(m.MessageID); err != nil {
		return err
	}
	switch signedPayloadID, isSigned, err := im.Store.LoadSignedPayloadID(m); {
	case err != nil:
		return err
	case isSigned && signedPayloadID == m.ID():
		return errAlreadyStored
	case isSigned:
		return newInvalidFileError("this key has signed another payload, %s, for the same message, set and ISM",
			signedPayloadID)
	}
	transfer, isTracked, err := im.Store.LoadTransfer(m.Route, m.MessageID)
	if err != nil {
		return err
	}
	if !isTracked {
		transfer.Candidate = messages.Candidate{Route: m.Route, MessageID: m.MessageID, Block: m.SourceBlock}
		transfer.VerifiedUnixMilli = f.modifiedUnixMilli
	}
	transfer.Votes = insertVote(transfer.Votes, vote)
	im.batch.PutTransfer(transfer)
	_, err = im.addRoute(m.Route, m.Gateway)
	return err
}

// insertVote inserts vote before the votes of the same and later sets, because the last vote counts as the newest.
func insertVote(votes []xita.Vote, vote xita.Vote) []xita.Vote {
	index := len(votes)
	for index > 0 && votes[index-1].Message.SetID >= vote.Message.SetID {
		index--
	}
	return slices.Insert(votes, index, vote)
}

func (im *importer) verifyVote(f file) (vote xita.Vote, err error) {
	record, err := decodeRecord[voteFile](f)
	if err != nil {
		return vote, err
	}
	vote.Signer = common.Address(record.Signer)
	vote.Message, err = xita.DecodeDirectMessage(record.Payload)
	switch {
	case err != nil:
		return vote, invalidFileError{err}
	case !strings.EqualFold(f.name, buildVotePath(vote.Message)):
		return vote, errPathMismatch
	case im.Self == (messages.Member{}):
		return vote, newInvalidFileError("an observer keeps no votes")
	case vote.Signer != im.Self.Address:
		return vote, newInvalidFileError("it is the vote of %s, and this validator is %s", vote.Signer, im.Self.Address)
	}
	vote.Signature = im.verifier.verify(im.buildVoteCheck(record))
	if vote.Signature == nil {
		return vote, newInvalidFileError("its signature does not verify under this validator's BLS key")
	}
	return vote, im.checkPolicy(vote.Message)
}

func (im *importer) buildVoteCheck(record voteFile) signatureCheck {
	return signatureCheck{record.Payload, []xita.PublicKey{im.Self.Key}, record.Signature}
}

func (im *importer) prefetchVoteCheck(f file) (signatureCheck, bool) {
	record, err := decodeRecord[voteFile](f)
	return im.buildVoteCheck(record), err == nil && common.Address(record.Signer) == im.Self.Address
}

// importRetry validates only the record's format. It names a candidate, which the worker verifies like any other.
func (im *importer) importRetry(f file) error {
	r, err := decodeRecord[retryFile](f)
	if err != nil {
		return err
	}
	candidate := messages.Candidate{
		Route: r.Route, MessageID: r.MessageID, Block: r.SourceBlock, TxHash: r.SourceTxHash, LogIndex: r.LogIndex,
	}
	source, err := im.findNetwork(r.Route.Source)
	switch {
	case err != nil:
		return err
	case r.MessageID == common.Hash{} || r.SourceTxHash == common.Hash{} || r.Gateway == xita.ChecksumAddress{}:
		return newInvalidFileError("the message ID, the transaction or the gateway is missing")
	case r.RouteID != r.Route.ID || r.DestinationDomain != r.Route.Destination ||
		!strings.EqualFold(f.name, buildRetryPath(r.Source, candidate)):
		return errPathMismatch
	case r.SourceBlock <= getPreviousBlock(source.Activation):
		return newInvalidFileError("its block %d is below the activation height %d", r.SourceBlock, source.Activation)
	}
	if err := im.beginMessage(r.MessageID); err != nil {
		return err
	}
	if _, isJournaled, err := im.Store.LoadRetry(r.Route, r.MessageID); isJournaled || err != nil {
		return cmp.Or(err, errAlreadyStored)
	}
	im.batch.PutRetry(store.Retry{
		Observation: messages.Observation{Candidate: candidate}, Reason: messages.ReasonImported,
		Attempts: 1, Recorded: f.modifiedUnixMilli, LastAttempt: f.modifiedUnixMilli,
	})
	_, err = im.addRoute(r.Route, common.Address(r.Gateway))
	return err
}

func decodeAttestation(f file) (xita.Attestation, error) {
	document, err := decodeRecord[xita.AttestationDocument](f)
	if err != nil {
		return xita.Attestation{}, err
	}
	attestation, err := document.Attestation()
	if err != nil {
		return attestation, invalidFileError{err}
	}
	return attestation, nil
}

// prefetchAttestationCheck skips copies and archived attestations, so that a repeated import makes no RPC call.
func (im *importer) prefetchAttestationCheck(ctx context.Context, f file) (signatureCheck, bool) {
	if isCopyPath(f.name) {
		return signatureCheck{}, false
	}
	attestation, err := decodeAttestation(f)
	if err != nil || im.checkPolicy(attestation.Message) != nil {
		return signatureCheck{}, false
	}
	// A read error is ignored here, because importAttestation reports it.
	if _, isArchived, _ := im.Store.LoadAttestation(store.NewArchiveKey(attestation.Message)); isArchived {
		return signatureCheck{}, false
	}
	c, err := im.registries[attestation.Message.Route.Destination].buildCheck(ctx, attestation)
	return c, err == nil
}

// importAttestation also reads the copies, because after a power loss one may be the only intact file.
func (im *importer) importAttestation(ctx context.Context, f file) error {
	attestation, err := decodeAttestation(f)
	if err != nil {
		return err
	}
	m := attestation.Message
	primaryPath, messageCopyPath, routeCopyPath := buildAttestationPaths(store.NewArchiveKey(m))
	isCopy := strings.EqualFold(f.name, messageCopyPath) || strings.EqualFold(f.name, routeCopyPath)
	if !isCopy && !strings.EqualFold(f.name, primaryPath) {
		return errPathMismatch
	}
	if isCopy {
		// An unreadable original has no data, so the copy is imported.
		if original, _ := im.tree.readFile(primaryPath); bytes.Equal(original.data, f.data) {
			return errDuplicateFile
		}
	}
	if err := im.checkPolicy(m); err != nil {
		return err
	}
	if err := im.beginMessage(m.MessageID); err != nil {
		return err
	}
	switch _, isArchived, err := im.Store.LoadAttestation(store.NewArchiveKey(m)); {
	case err != nil:
		return err
	case isArchived && isCopy:
		return errDuplicateFile
	case isArchived:
		return errAlreadyStored
	}
	if err := im.registries[m.Route.Destination].verify(ctx, attestation); err != nil {
		return err
	}
	im.archived = append(im.archived,
		store.ArchivedAttestation{Attestation: attestation, UnixMilli: f.modifiedUnixMilli})
	_, err = im.addRoute(m.Route, m.Gateway)
	return err
}
