package harness

import (
	"testing"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/readertest"
)

// contractScenario builds the chain of the contract test. No time passes, so the head is 1000 and the final block 995.
const contractScenario = `
committee history=1000
route unusable hub alpha
router unusable missing
send old alpha>hub block=900
send recent alpha>hub block=990
send pending alpha>hub block=998
`

func TestProviderReaderContract(t *testing.T) {
	finalDelivery, pendingDelivery := hashName("final delivery"), hashName("pending delivery")
	faultCommands := map[readertest.Fault]string{
		readertest.PrunedBlocks:   "provider alpha a prune=990",
		readertest.PrunedReceipts: "provider alpha a prune-receipts=6",
		readertest.Unreachable:    "provider alpha a dead",
	}
	newProvider := func(t *testing.T, fault readertest.Fault) *provider {
		w := newWorld(Options{})
		w.runScenario(contractScenario + faultCommands[fault] + "\nstop")
		if w.err != nil {
			t.Fatal(w.err)
		}
		p := w.validators[0].findProvider("alpha", "a")
		p.chain.deliveries[finalDelivery], p.chain.deliveries[pendingDelivery] = 995, 996
		return p
	}

	spoke := newProvider(t, readertest.NoFault).chain
	describeTransfer := func(name string, nonce uint64) readertest.Transfer {
		sent := spoke.world.transferByID[hashName(name)]
		return readertest.Transfer{
			Candidate: sent.candidate(), BlockHash: spoke.getBlock(sent.block).Hash,
			Fee: sent.fee, Message: sent.id[:], Nonce: nonce,
		}
	}
	readertest.Run(t, readertest.Fixture{
		NewReader:       func(t *testing.T, fault readertest.Fault) chains.Reader { return newProvider(t, fault) },
		FinalHeight:     995,
		HeadHeight:      1000,
		Route:           spoke.routes[0].Route,
		RouteBlock:      spoke.routes[0].block,
		Old:             describeTransfer("old", 0),
		Recent:          describeTransfer("recent", 1),
		Pending:         describeTransfer("pending", 2),
		Set:             spoke.sets.valueAt(1000),
		ISM:             spoke.isms.valueAt(1000),
		Router:          deriveAddress("hub>alpha destination router"),
		MissingRouter:   deriveAddress("unusable destination router"),
		FinalDelivery:   finalDelivery,
		PendingDelivery: pendingDelivery,
	})
}
