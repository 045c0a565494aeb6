package harness

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// byzantineFaults make an endpoint return false data. The responses depend only on the request, so two providers with
// the same fault agree.
type byzantineFaults struct {
	omittedTransfers transferSelection
	// forgedTransferCount is the number of forged transfers per scan. The endpoint then verifies any evidence request.
	forgedTransferCount int
	forgesRoute         bool
	// reportsWrongTxHash names the wrong transaction for each real transfer.
	reportsWrongTxHash bool
	// substitutesDispatch replaces each transfer with an unrelated dispatch of the same nonce, and confirms it.
	substitutesDispatch bool
	// overcounts and undercounts misreport the Mailbox's counter.
	overcounts, undercounts bool
	// altersEvidence changes the fee in evidence.
	altersEvidence bool
	// deniesTransfers refutes every transfer and route.
	deniesTransfers  bool
	reportsWrongHash bool
	// reportsEarlyFinality reports the head as final.
	reportsEarlyFinality bool

	reportsFalseDelivery, reportsFalseSet, reportsFalseISM bool
	// reportsFalseStake makes a node of the hub deny every stake.
	reportsFalseStake bool
}

func (c *chain) wasByzantine(providerName string) bool {
	return slices.Contains(c.byzantineProviders, providerName)
}

func (p *provider) getReportedBlock(number uint64) messages.Block {
	block := p.chain.getBlock(number)
	if p.reportsWrongHash {
		block.Hash[8] = 0xff
	}
	return block
}

func (p *provider) newForgedRoute() *route {
	return newRoute("forged on "+p.chain.Name, p.chain, p.chain.world.hub())
}

func (p *provider) getReportedRoute(key xita.RouteKey, head uint64) *route {
	switch {
	case p.forgesRoute && key == p.newForgedRoute().Key:
		return p.newForgedRoute()
	case p.deniesTransfers:
		return nil
	}
	return p.chain.findRoute(key, head)
}

func (p *provider) buildVerifiedResult(request chains.EvidenceRequest, tx common.Hash, fee xita.Wei) evidenceResult {
	candidate := request.Candidate
	metadata := messages.TransferMetadata{
		Sender:    common.BytesToAddress(tx[:]),
		BlockTime: p.getReportedBlock(candidate.Block).Time,
	}
	return evidenceResult{Verdict: messages.Verified, Metadata: metadata, Value: messages.Evidence{
		Route:     request.Route,
		MessageID: candidate.MessageID,
		Block:     candidate.Block,
		BlockHash: p.getReportedBlock(candidate.Block).Hash,
		TxHash:    tx,
		Fee:       fee,
		Message:   string(candidate.MessageID[:]),
	}}
}

func (p *provider) falsifyEvidence(request chains.EvidenceRequest, result *evidenceResult) {
	switch isVerified := result.Verdict == messages.Verified; {
	case p.deniesTransfers:
		*result = evidenceResult{Verdict: messages.Refuted, Reason: messages.ReasonNotInBlock}
	case p.altersEvidence && isVerified:
		result.Value.Fee[0]++
	case (p.forgedTransferCount > 0 || p.reportsWrongTxHash) && !isVerified:
		*result = p.buildVerifiedResult(request, request.Candidate.TxHash, xita.Wei{31: 1})
	}
}

func (p *provider) falsifyDestination(state *chains.DestinationState) {
	if p.reportsFalseSet {
		state.Set.ID += 1000
	}
	for i := range state.Routers {
		routerState := &state.Routers[i]
		if p.reportsFalseISM {
			routerState.ISM, routerState.IsUnbound = deriveAddress("forged ISM"), false
		}
		if p.reportsFalseDelivery {
			routerState.Deliveries = slices.Repeat([]messages.Delivery{messages.FinallyDelivered},
				len(routerState.Deliveries))
		}
	}
}
