package sender

import (
	"bytes"
	"cmp"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/messages"
)

// isWithinFactorOfTwo reports whether neither of a and b is more than twice the other.
func isWithinFactorOfTwo(a, b uint64) bool { return a/2 <= b && b/2 <= a }

// areSimulationsSimilar reports whether a and b both revert, or both succeed with similar gas.
func areSimulationsSimilar(a, b chains.Simulation) bool {
	return a.Revert != "" && b.Revert != "" || a.Revert == b.Revert && isWithinFactorOfTwo(a.Gas, b.Gas)
}

// hasAgreedAccountState reports whether a group of responses that satisfies rule reports the same account state.
//
// SECURITY: until then another provider is queried, so a single provider cannot lower a value.
func hasAgreedAccountState(responses []agreement.Response[chains.Account], rule agreement.Rule) bool {
	return rule.FindGroup(responses, func(a, b chains.Account) bool {
		return a.Nonce == b.Nonce && a.Balance == b.Balance && a.Legacy == b.Legacy &&
			isWithinFactorOfTwo(a.Price, b.Price)
	}) != nil
}

// combineAccounts returns, for each field, the highest value that a group satisfying rule reaches. The providers of
// responses must satisfy rule.
//
// SECURITY: a group that does not satisfy rule cannot raise a value.
func combineAccounts(responses []agreement.Response[chains.Account], rule agreement.Rule) chains.Account {
	findHighest := func(compare func(a, b chains.Account) int) chains.Account {
		account, _ := rule.FindHighest(responses, compare) // found, by the precondition
		return account
	}
	combineField := func(field func(chains.Account) uint64) uint64 {
		return field(findHighest(func(a, b chains.Account) int { return cmp.Compare(field(a), field(b)) }))
	}
	compareBalance := func(a, b chains.Account) int { return bytes.Compare(a.Balance[:], b.Balance[:]) }
	return chains.Account{
		Nonce:        combineField(func(a chains.Account) uint64 { return a.Nonce }),
		PendingNonce: combineField(func(a chains.Account) uint64 { return a.PendingNonce }),
		HeadHeight:   combineField(func(a chains.Account) uint64 { return a.HeadHeight }),
		FinalHeight:  combineField(func(a chains.Account) uint64 { return a.FinalHeight }),
		Price:        combineField(func(a chains.Account) uint64 { return a.Price }),
		Tip:          combineField(func(a chains.Account) uint64 { return a.Tip }),
		Balance:      findHighest(compareBalance).Balance,
		// Legacy is the safe default: every chain accepts a legacy transaction.
		Legacy: rule.FindMatching(responses, func(a chains.Account) bool { return !a.Legacy }) == nil,
	}
}

// findAgreedInclusions returns the inclusion of each of hashes on which a group satisfying rule agrees. An agreed zero
// inclusion means that the transaction is not mined.
func findAgreedInclusions(
	hashes []common.Hash, responses []agreement.Response[[]messages.Inclusion], rule agreement.Rule,
) map[common.Hash]messages.Inclusion {
	agreed := map[common.Hash]messages.Inclusion{}
	for i, hash := range hashes {
		isEqual := func(a, b []messages.Inclusion) bool { return a[i] == b[i] }
		if group := rule.FindGroup(responses, isEqual); group != nil {
			agreed[hash] = group[0].Value[i]
		}
	}
	return agreed
}
