package rpc

import (
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/trestle/trestle/messages"
)

// Shared fragments of poolPatterns. A space is optional where a node writes the phrase as one identifier.
const (
	priceWords  = `price|\bfees?\b|fee ?(cap|per|too)|base ?fee|\btip\b|tip ?cap|gwei|gas ?premium`
	tooLowWords = `too ?(low|small|little|cheap)|below|less than|lower than|under|minim|\bmin\b|insufficient|` +
		`not (high )?enough|at least|floor|increase|must (be (greater|higher|above)|exceed)|<`
)

// poolPattern assigns answer to a text that all of its patterns match.
type poolPattern struct {
	errorPattern
	answer messages.PoolAnswer
}

func newPoolPattern(answer messages.PoolAnswer, patterns ...string) poolPattern {
	return poolPattern{newErrorPattern("", patterns...), answer}
}

func newRejectionPattern(rejection messages.Rejection, patterns ...string) poolPattern {
	return newPoolPattern(messages.PoolAnswer{Rejection: rejection}, patterns...)
}

// poolPatterns are tried in order. Errors about funds name the gas price too, and those about a replacement the nonce.
var poolPatterns = []poolPattern{
	newRejectionPattern(messages.RejectionNone,
		`already ?(known|imported|seen|submitted|received|in (the )?\w* ?(pool|cache|queue))|\bknown transaction|`+
			`(transaction|tx) already exists|^already ?exists|duplicate (transaction|tx)`),
	newRejectionPattern(messages.RejectionFunds,
		`\b(funds?|balance|afford|overdraft)\b|(insufficient|enough|out of) ?(funds|balance|eth|coin|native)`),
	newPoolPattern(messages.PoolAnswer{Rejection: messages.RejectionPrice, IsNonceOccupied: true},
		`replacement|(not|n't) replace|same nonce`),
	newRejectionPattern(messages.RejectionForbidden, `fee.*exceeds the configured cap|fee cap exceeded`),
	newRejectionPattern(messages.RejectionGas, `intrinsic ?gas|floor data gas|gas floor`),
	newRejectionPattern(messages.RejectionPrice, `under ?(priced|paid|paying)|too cheap`),
	newRejectionPattern(messages.RejectionPrice, priceWords, tooLowWords),
	newPoolPattern(messages.PoolAnswer{Rejection: messages.RejectionGas, IsGasTooHigh: true},
		`exceeds? (\w+ ){0,3}gas ?limit|gas ?(limit ?)?(is )?(too (high|large|big)|exceed|reached|above|higher)`),
	newRejectionPattern(messages.RejectionGas, `\bgas\b|gas ?limit|out ?of ?gas`,
		tooLowWords+`|out ?of ?gas`),
	newRejectionPattern(messages.RejectionNonce, `nonce|sequence|future transaction`),
	newRejectionPattern(messages.RejectionFull,
		`(pool|queue) ?(is )?(full|overflow|size|limit|capacity)|at capacity|(account|transaction) limit|\bslots\b|`+
			`too many (\w+ )?(transactions|txs)|number of (\w+ )?(transactions|txs)`),
	newRejectionPattern(messages.RejectionForbidden,
		`\bnot (\w+ )?(supported|available|allowed|enabled|permitted)|unsupported|disabled|blocked|forbidden|denied|`+
			`restricted|read ?only|(black|block|deny|allow|white) ?list|sanction|banned|prohibited|authori[sz]ed|`+
			`permission|policy|filtered|only replay protected`),
}

var (
	// statedMinimumPattern captures the name of a minimum, its value and its unit.
	statedMinimumPattern = regexp.MustCompile(`(minim(?:um|al)|\bmin\b|needed|\bneed\b|required|\bwant\b|at least|` +
		`base ?fee|floor)[a-z :=(]{0,40}?(0x[0-9a-f]{1,14}\b|\b\d+(?:\.\d+)?) ?(gwei)?`)
	tipPattern = regexp.MustCompile(`\btip\b|tip ?cap|priority|premium`)
	// totalFeePattern matches the errors whose numbers are a transaction's whole fee, not a price per gas.
	totalFeePattern = regexp.MustCompile(`global fee|insufficient fee`)
)

// ClassifyPoolError returns the answer that providerError, an error of eth_sendRawTransaction, represents.
func ClassifyPoolError(providerError ProviderError) messages.PoolAnswer {
	text := providerError.normalizeText()
	answer := matchPoolAnswer(providerError, text)
	if answer.Rejection == messages.RejectionNone {
		return answer
	}
	answer.HTTPStatus, answer.RPCCode = providerError.HTTPStatus, providerError.Code
	switch {
	case answer.IsNonceOccupied || answer.IsGasTooHigh || totalFeePattern.MatchString(text):
	case answer.Rejection == messages.RejectionGas:
		answer.MinGas = parseStatedMinimum(text)
	case answer.Rejection == messages.RejectionPrice && tipPattern.MatchString(text):
		answer.MinTip = parseStatedMinimum(text)
	case answer.Rejection == messages.RejectionPrice:
		answer.MinPrice = parseStatedMinimum(text)
	}
	return answer
}

// matchPoolAnswer classifies providerError by its code, its normalized text and its HTTP status.
func matchPoolAnswer(providerError ProviderError, text string) messages.PoolAnswer {
	class := providerError.classify(text)
	if class == RateLimited && providerError.isExplicitThrottling() {
		return messages.PoolAnswer{Rejection: messages.RejectionUnreachable}
	}
	if providerError.Code == codeMethodNotFound || providerError.HTTPStatus == http.StatusMethodNotAllowed {
		// No pool has seen the transaction, even if the text names a plan's price.
		return messages.PoolAnswer{Rejection: messages.RejectionForbidden}
	}
	for _, p := range poolPatterns {
		if p.matches(text) {
			return p.answer
		}
	}
	switch {
	case providerError.HTTPStatus >= http.StatusInternalServerError && providerError.Code == 0:
		return messages.PoolAnswer{Rejection: messages.RejectionUnreachable}
	case class == Auth:
		return messages.PoolAnswer{Rejection: messages.RejectionForbidden}
	}
	return messages.PoolAnswer{Rejection: messages.RejectionUnknown}
}

const codeMethodNotFound = -32601

// parseStatedMinimum returns the largest number that text presents as a minimum, or zero. A rejected value that is
// echoed beside the minimum is always smaller. Gwei are converted to wei.
func parseStatedMinimum(text string) (largest uint64) {
	const weiPerGwei, maxMinimum = 1e9, 1 << 53
	for _, match := range statedMinimumPattern.FindAllStringSubmatch(text, -1) {
		value, _ := strconv.ParseFloat(match[2], 64) // An overflow is capped below, and hexadecimal replaced.
		if strings.HasPrefix(match[2], "0x") {
			value = float64(parseNumber(match[2]))
		}
		if match[3] != "" {
			value *= weiPerGwei
		}
		largest = max(largest, uint64(math.Round(min(value, maxMinimum))))
	}
	return largest
}
