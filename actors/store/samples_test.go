package store

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// The samples are the contents of the stores in testdata. No field has its zero value.
var (
	sampleSource = Source{
		Cursor:        messages.BlockID{Number: 90, Hash: common.Hash{1}},
		Tip:           messages.BlockID{Number: 95, Hash: common.Hash{52}},
		EarlierTips:   []messages.BlockID{{Number: 80, Hash: common.Hash{2}}},
		PendingRanges: PendingRanges{{Blocks: messages.BlockRange{From: 10, To: 20}, ReadBy: []string{"north"}}},
		Ledgers: []NonceLedger{{
			Mailbox: common.Address{7}, Count: 57, CountBlock: 58,
			Runs: []NonceRun{{FirstNonce: 53, LastNonce: 54, FirstBlock: 55, LastBlock: 56}},
		}},
		Halt: &messages.Halt{
			ReorgedBlock: messages.BlockID{Number: 89, Hash: common.Hash{3}}, AffectedMessages: []common.Hash{{4}},
			Unix:           5,
			ProviderHashes: []messages.ProviderHash{{Provider: "north", Hash: common.Hash{6}}},
		},
		PauseReason: "maintenance", Epoch: 7, IsRewinding: true,
	}
	sampleWatch = Watch{
		Transfer: Transfer{
			Candidate: newCandidate(routeA, 2), Evidence: sampleTransfer.Evidence, Epoch: 7, VerifiedUnixMilli: 18,
			Votes: sampleTransfer.Votes,
		},
		State: WatchState{Stage: WatchReorgMonitored, ClosedUnixMilli: 59, ReorgCount: 60, MaxDeliveryBlock: 61},
		Log: messages.DeliveryLog{
			Mailbox: common.Address{62}, MessageID: common.Hash{2}, Block: 63, BlockHash: common.Hash{64},
			TxHash: common.Hash{65},
		},
	}
	sampleRoute = Route{
		Route: messages.Route{
			Key: routeA, Gateway: common.Address{5}, Router: common.Address{6}, Mailbox: common.Address{7},
			DispatchHook: common.Address{13}, FeeVault: common.Address{14}, DestinationRouter: common.Address{8},
		},
		LaggingCursor: &messages.BlockID{Number: 70, Hash: common.Hash{15}}, PauseReason: "audit", AnnouncedBlock: 16,
	}
	sampleRetry = Retry{
		Observation: messages.Observation{Candidate: newCandidate(routeA, 3), Reporters: []string{"north", "south"}},
		Reason:      messages.ReasonTooFewProviders, Attempts: 2, Recorded: 3, LastAttempt: 4,
	}
	sampleTransfer = Transfer{
		Candidate: newCandidate(routeA, 1),
		Evidence: &messages.Evidence{
			Route: sampleRoute.Route, MessageID: common.Hash{1}, Block: 77, BlockHash: common.Hash{17},
			TxHash: common.Hash{11}, Fee: xita.Wei{31: 9}, Message: "\x03message",
		},
		Epoch: 7, VerifiedUnixMilli: 18,
		Votes: []xita.Vote{{
			Message: newPayload(routeA, 1, 1), Signer: common.Address{19},
			Signature: xita.Signature{0: 20, 191: 21},
		}},
	}
	sampleTimestamp = RelayerTimestamp{Relayer: common.Address{22}, Time: 23}

	sampleFee = xita.SourceFee{
		SourceChainID: 24, SourceDomain: 2, Registry: common.Address{25}, SetID: 1, Nonce: 26,
		ValidUntil: 27, Fee: xita.Wei{31: 28},
	}
	sampleProposal = Proposal{
		Fee: sampleFee, IsLocal: true, Approval: xita.Signature{29},
		Quorum: &xita.FeeQuorum{Fee: sampleFee, Signers: xita.Bitmap{7}, Signature: xita.Signature{30}},
	}
	sampleCommand = messages.Command{
		ID: common.Hash{31}, Action: messages.ActionJoin, Network: "alpha", Stage: messages.CommandDone,
		Fee: &sampleFee,
		Change: &xita.Membership{
			OriginChainID: 32, DestinationDomain: 2, SetID: 1, ValidUntil: 33, Action: xita.ActionAdd,
			Validator: common.Address{34}, Key: xita.PublicKey{35}, KeyEIP2537: [128]byte{36},
		},
		LastError: "reverted", HasChanged: true, SetID: 2, TxHash: common.Hash{37}, Updated: 38,
	}
	sampleOutgoing = OutgoingTransaction{
		Domain: 2, From: common.Address{39}, Nonce: 40, ID: common.Hash{41}, RetainOutcome: true,
		Call: messages.Call{To: common.Address{42}, Value: xita.Wei{31: 43}, Data: []byte{44}},
		Gas:  45, Price: 46, Tip: 47, Legacy: true, Raw: []byte{48}, Hashes: []common.Hash{{49}},
		Mined: messages.Inclusion{Hash: common.Hash{49}, Block: 50, Succeeded: true}, FinalizedUnixMilli: 51,
	}
)

var (
	sampleEntry = HistoryEntry{
		Position: NewPosition(66, 67, routeB, common.Hash{9}), Route: routeB, MessageID: common.Hash{9},
		TxHash: common.Hash{68}, Block: 69, BlockHash: common.Hash{70}, Nonce: 67, LogIndex: 71, Fee: xita.Wei{31: 72},
		Metadata: messages.TransferMetadata{Sender: common.Address{73}, BlockTime: 74},
		Body:     &xita.TokenMessage{Recipient: common.Hash{75}, Amount: xita.Wei{31: 76}},

		VerifiedUnixMilli: 66, Providers: []string{"north"},
		Signatures: []HistorySignature{{UnixMilli: 77, SetID: 1, Providers: []string{"south"}}},
		Attestations: []HistoryAttestation{
			{UnixMilli: 78, SetID: 1, ISM: common.Address{79}, Signers: []common.Address{{80}}},
		},
		UnsignedReason: messages.ReasonIneligible, Revert: "no collateral", IsRefuted: true, IsUntracked: true,
		Delivery: HistoryDelivery{
			UnixMilli: 81, FinalUnixMilli: 82, IsDelivered: true, IsFinal: true, Block: 83, TxHash: common.Hash{84},
		},
	}
	sampleSignature = Signature{
		UnixMilli: 85, IsTimeEstimated: true, Kind: SignedFee, PayloadID: common.Hash{86}, SetID: 1, Route: routeB,
		MessageID: common.Hash{9}, Providers: []string{"north"}, Membership: sampleCommand.Change, Fee: &sampleFee,
	}
	sampleToken    = messages.Token{Address: common.Address{87}, Symbol: "USDC", Decimals: 6, HasDecimals: true}
	sampleVerifier = RouteVerifier{SetID: 88, ISM: common.Address{89}}
)

// writeSamples writes at least one record to every table of the current format.
func writeSamples(s *Store) {
	panicOnError(s.RegisterNetworks(policy))
	s.archive(newAttestation(routeA, 1, 1), 1000)
	s.archive(newAttestation(routeA, 1, 2), 2000)
	s.write(func(b *Batch) {
		b.PutSource(2, sampleSource)
		b.PutCheckpoint(2, sampleSource.Cursor)
		b.PutDeferredOperation(sampleRetry.Observation)
		b.PutRoute(sampleRoute)
		b.PutUsability(routeA, messages.Usable)
		b.PutRetry(sampleRetry)
		b.PutQuarantined(routeA, []Retry{sampleRetry})
		b.PutTransfer(sampleTransfer)
		b.PutWatch(sampleWatch)
		b.PutRelayerTimestamp(sampleTimestamp)
		b.PutProposal(sampleProposal)
		b.PutCommand(sampleCommand)
		b.PutOutgoing(sampleOutgoing)
		b.PutHistory(routeB, sampleEntry.MessageID, 66, func(entry *HistoryEntry) { *entry = sampleEntry })
		b.PutSignature(sampleSignature)
		b.PutToken(routeB, sampleToken)
		b.PutRouteVerifier(routeB, sampleVerifier)
		must(s.LoadNextAgedAttestations(b, 2000, 1))
	})
	panicOnError(s.CommitAttestations([]SignedAttestation{{Attestation: newAttestation(routeB, 8, 1)}}, 3000))
}

// assertCommonSamples reads the samples that are equal in every format.
func assertCommonSamples(t *testing.T, s *Store) {
	t.Helper()
	identities := []NetworkIdentity{newNetworkIdentity(policy.Networks[0]), newNetworkIdentity(policy.Networks[1])}
	assertEqual(t, "networks", must(s.LoadNetworkIdentities()), identities)
	assertEqual(t, "routes", must(s.LoadRoutes(2)), []Route{sampleRoute})
	assertEqual(t, "retries", must(s.LoadRetries(routeA)), []Retry{sampleRetry})
	assertEqual(t, "quarantined", must(s.LoadQuarantined(routeA)), []Retry{sampleRetry})
	assertEqual(t, "transfer", loadOrNil(s.LoadTransfer(routeA, common.Hash{1})), &sampleTransfer)
	payload := newPayload(routeA, 1, 1)
	assertEqual(t, "signing record", loadOrNil(s.LoadSignedPayloadID(payload)), new(payload.ID()))
	assertEqual(t, "relayers", must(s.LoadRelayerTimestamps()), []RelayerTimestamp{sampleTimestamp})
	assertEqual(t, "proposals", must(s.LoadProposals()), []Proposal{sampleProposal})
	assertEqual(t, "commands", must(s.LoadCommands()), []messages.Command{sampleCommand})
	assertEqual(t, "transactions", must(s.LoadOutgoing(2, sampleOutgoing.From)), []OutgoingTransaction{sampleOutgoing})

	first := ArchivedAttestation{Attestation: newAttestation(routeA, 1, 1), UnixMilli: 1000}
	second := ArchivedAttestation{Attestation: newAttestation(routeA, 1, 2), UnixMilli: 2000, Generation: 1}
	if _, isMigrated, _ := s.LoadHistoryEntry(routeA, common.Hash{1}); isMigrated {
		first.Sequence, second.Sequence = 1, 2
	}
	assertEqual(t, "attestations", must(s.LoadAttestations(common.Hash{1})), []ArchivedAttestation{first, second})
	assertEqual(t, "newest", loadOrNil(s.LoadRouteAttestation(routeA)), &second)
	assertEqual(t, "resumed scan by age", must(s.LoadNextAgedAttestations(new(Batch), 2000, 9)),
		[]ArchivedAttestation{second})
}
