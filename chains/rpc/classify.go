package rpc

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
)

// maxErrorText is the number of bytes of an error's message, and of its data, that the classifier reads.
const maxErrorText = 2048

// ProviderError is an error as the provider sent it.
//
// SECURITY: it may hold secrets, so none of its text may be stored or logged.
type ProviderError struct {
	HTTPStatus int
	Code       int
	Message    string
	// Data is any JSON value, or empty.
	Data json.RawMessage
}

// errorPattern assigns class to a text that all of its patterns match.
type errorPattern struct {
	class    Class
	patterns []*regexp.Regexp
}

func newErrorPattern(class Class, patterns ...string) errorPattern {
	p := errorPattern{class: class}
	for _, pattern := range patterns {
		p.patterns = append(p.patterns, regexp.MustCompile(pattern))
	}
	return p
}

func (p errorPattern) matches(text string) bool {
	for _, pattern := range p.patterns {
		if !pattern.MatchString(text) {
			return false
		}
	}
	return true
}

// Shared fragments of errorPatterns.
const (
	excessWords = `\btoo (large|big|long|wide|high|many|much|broad|great)|exce(ed|ss)|\blimit|\bmax|\bcap(ped)?\b|` +
		`(more|larger|greater|bigger|wider|less|fewer|smaller|longer) than|at most|up to|\bover\b|\babove\b|` +
		`\bonly\b|\bwithin\b|\breduce|\bnarrow|\bsmaller|\brestricted to|oversize|<=|\d ?> ?\d`
	denialWords = `\bnot (\w+ ){0,2}(found|supported|available|allowed|enabled|implemented|permitted|` +
		`whitelisted|exist)|` +
		`n't (exist|support)|not support|\bun(supported|available|implemented|known|recognized)|disabled|blocked|` +
		`forbidden|denied|restricted|deprecated|discontinued`
	resultWords      = `(results?|logs?|events?|records|entries|items|rows|matches)\b`
	shortPeriodWords = `(\bper|/|\ba) ?(\d+ ?)?(s|sec|seconds?|min|minutes?)\b|\b(rps|qps|rpm|cups)\b|throughput`
	headWords        = `(latest|current|head|tip|best|highest|last|newest|chain height|finalized)`
)

// errorPatterns are tried in order. Unambiguous phrases come first; words that many errors share, such as "limit" or
// "upgrade", come last.
var errorPatterns = []errorPattern{
	// SECURITY: a contract chooses its revert text, so that text must not select any other class.
	newErrorPattern(Reverted, `revert|vm (execution error|exception)|invalid ?(fe)?(opcode|jump|instruction)|`+
		`bad instruction|opcode ?not ?found|out ?of ?gas|gas required exceeds|stack (under|over)flow|^evm error`),

	newErrorPattern(TooManyResults,
		`(response|reply|result|output) ?(body ?)?(size|(is |was )?too (large|big)|exceed)|`+
			`max (init)?code size|size of (the )?(response|result)`),
	newErrorPattern(RateLimited, `rate ?limit`),
	// Missing state, in words that otherwise suggest a limit or a lagging node.
	newErrorPattern(Pruned, `state recreation|recreat\w+ (\w+ )?state|reexec|unknown state|`+
		`first available (state|block)`),
	// A crash, or a proxy's own malformed reply.
	newErrorPattern(Transient, `runtime error|invalid character|unexpected (token|end)`),
	newErrorPattern(BatchTooLarge, `batch`, excessWords),
	newErrorPattern(Unsupported, `batch`, denialWords),
	newErrorPattern(RateLimited, shortPeriodWords+`|request rate|too many (\w+ )?(requests|calls|connections)|throttl|`+
		`\b(daily|monthly|hourly)\b|per (hour|day|month)|slow down|too (fast|frequent)|`+
		`concurren|payment required|usage limit|(account|insufficient) balance|balance exceeded|out of (cu|units)`),

	newErrorPattern(Pruned, `prun(ed|ing)|missing trie node|retention|retained|`+
		`(lowest|earliest|oldest) (\w+ )?(height|block|available)|`+
		`too (old|far (back|in the past))|older than|no longer (available|stored|kept)|data before|proof window|`+
		`(history|blocks?|data) (\w+ ){0,2}(expired|discarded|purged)|state (\w+ ){0,2}discarded|expired history`),
	newErrorPattern(Behind, `(beyond|after|ahead of|past|above|exceeds?|`+
		`(greater|higher|newer|larger|later|bigger) than) `+
		`(the |our )?(node's |chain's )?`+headWords+
		`\b( (\w+ )?(block|head|height|number)|[^ a-z]| [^a-z]| ?$)|\bfuture\b|unfinalized|`+
		`not (been )?(yet )?(synced|indexed|mined|processed|finalized)|not yet|indexing|syncing|catching up|`+
		`\bbehind\b|block ?(\w+ ){0,2}out ?of ?range|current blockchain height`),

	newErrorPattern(TooManyResults, `\b(addresses|topics|filter param\w+|address (list|count|limit))\b`, excessWords),
	newErrorPattern(TooManyResults,
		`\d\+?k? (matching )?`+resultWords+`|too (many|much) (matching )?(data|`+resultWords+`)|`+
			`\bmax\w* (allowed )?(number of )?`+resultWords+`|number of `+resultWords+`|\b`+resultWords+
			` (count|matched|set)`),
	newErrorPattern(Transient, `^(\w+ )?(time ?out|deadline) exceeded[^,.;]*$`),
	newErrorPattern(RangeTooLarge,
		`\b(blocks|block ?(range|span|count|limit|window|distance|interval|diff\w*)|ranges?|span)\b|`+
			`(from|to) ?block|blockrange|getlogs query`, excessWords+`|allowed\D{0,20}\d`),
	newErrorPattern(RangeTooLarge, `\d ?k? blocks?\b`, denialWords),
	newErrorPattern(RateLimited, `quota|credits?\b|compute units?|capacity`),
	newErrorPattern(TooManyResults,
		`max limit of \d{7}|\d ?(bytes|[km]i?b)\b|\b`+resultWords+` (\w+ ){0,2}(limit|exceed|too )|`+
			`(payload|entity|body|request|query|content|message) (size |length )?(is |was )?`+
			`(too (large|big|broad)|size exceed)`),

	newErrorPattern(Pruned, `archiv|historic|\bstate\b.*(not available|unavailable|not found|missing)|`+
		`(no|missing) (world )?state( (is|for|at|found|available)\b|\W*$)|(load|find|get) state`),
	newErrorPattern(Behind, `\b(header|block)s?( [^,.]{0,90})? (not found|does not exist|not available)|`+
		`header ?not ?found|`+
		`unknown (block|header)|(could not|cannot) be found|`+
		`(not|n't) find (the )?(block|header)( referenced| number| \d| 0x|\W*$)|`+
		`(get|fetch\w*|load) (the )?(block|header)|no (such )?(block|header)\b|invalid block range`),

	newErrorPattern(Transient,
		`temporar|try again later|time[ds]? ?out.*(upstream|backend)|(upstream|backend).*time[ds]? ?out`),
	newErrorPattern(Unsupported, `\b(method|function|namespace|procedure|tag)\b|\b(eth|net|debug)_\w+`, denialWords),
	newErrorPattern(Auth, `unauthori[sz]ed|unauthenticated|authenticat|`+
		`authori[sz]ation|not authori[sz]ed|credential|\bjwt\b|`+
		`forbidden|(access|permission) (is )?denied|project ?id|(white|allow|black) ?list`),
	newErrorPattern(Auth, `\b(api ?key|key|token|secret|app|account|project|subscription|origin|ip)\b`, denialWords+
		`|invalid|incorrect|wrong|\bbad\b|missing|required|expired|`+
		`inactive|revoked|suspended|banned|deactivated|not valid`),
	newErrorPattern(Unsupported, `not (\w+ )?(support|implemented)|unsupported|unimplemented|invalid (param|argument)|`+
		`(specify|provide|requires?) (an? )?(\w+ )?address|address(es)? (\w+ )?(is )?required`),
	newErrorPattern(Unsupported, `\b(plan|tier)\b`, denialWords),
	newErrorPattern(RateLimited,
		`limits? (\w+ ){0,2}(exceeded|reached|hit)|(exceeded|reached) (\w+ ){0,4}limit|upgrade|`+
			`free ?(tier|plan)|overload`),
}

// classByCode holds the JSON-RPC error codes whose meaning is the same at all providers.
var classByCode = map[int]Class{
	3: Reverted, 429: RateLimited, 4444: Pruned,
	-32601: Unsupported, -32602: Unsupported, -32004: Unsupported, -32005: RateLimited,
}

var classByStatus = map[int]Class{
	http.StatusUnauthorized:          Auth,
	http.StatusPaymentRequired:       RateLimited,
	http.StatusForbidden:             Auth,
	http.StatusRequestEntityTooLarge: TooManyResults,
	http.StatusTooManyRequests:       RateLimited,
}

// codeUnknownTag comes with the same message as a lagging node's "unknown block".
const codeUnknownTag = -39001

var (
	urlPattern           = regexp.MustCompile(`https?://[^\s"]+`)
	headingPattern       = regexp.MustCompile(`(?is)<(?:title|h1)[^>]*>([^<]*)`)
	jsonKeyPattern       = regexp.MustCompile(`"(message|data|error|code|details?|reason|payload|stack|name)"\s*:`)
	wordSeparatorPattern = regexp.MustCompile(`([a-z])[-_]([a-z])`)
	methodPattern        = regexp.MustCompile(`\b(eth|net|debug) ([a-z]+)`)
	quotaPattern         = regexp.MustCompile(`quota|daily|monthly|per (day|month)|` +
		`credits?\b|billing|payment|balance|usage limit|out of`)
	shortPeriodPattern = regexp.MustCompile(shortPeriodWords)
	addressListPattern = regexp.MustCompile(`\b(address(es)?|filter param\w+)\b`)
)

// Classify returns the class and hints of providerError: by its message first, then its code, then the HTTP status.
func Classify(providerError ProviderError) *Error {
	text := providerError.normalizeText()
	failure := &Error{
		Class: providerError.classify(text), HTTPStatus: providerError.HTTPStatus, RPCCode: providerError.Code,
	}
	switch failure.Class {
	case RangeTooLarge:
		failure.Hint = parseSuggestedRange(text)
		if failure.Hint.To == 0 {
			failure.Hint.MaxBlocks = parseStatedLimit(text)
		}
	case TooManyResults:
		failure.Hint = parseSuggestedRange(text)
		failure.Hint.Addresses = failure.Hint.To == 0 && addressListPattern.MatchString(text) &&
			!strings.Contains(text, "range")
	case BatchTooLarge:
		failure.Hint.MaxCalls = parseStatedLimit(text)
	case RateLimited:
		failure.Wait = parseSuggestedWait(text)
		failure.Quota = providerError.HTTPStatus == http.StatusPaymentRequired ||
			quotaPattern.MatchString(text) && !shortPeriodPattern.MatchString(strings.ToLower(providerError.Message))
	case Reverted:
		failure.RevertData, failure.RevertReason = parseRevert(providerError.Data)
	}
	return failure
}

var (
	fundsPattern    = regexp.MustCompile(`\b(funds?|balance|afford)\b|(insufficient|enough) (eth|coin|native)`)
	throttlePattern = regexp.MustCompile(shortPeriodWords +
		`|\brate\b|ratelimit|too many (\w+ )?(requests|calls)|request (count|limit)|` +
		`throttl|slow down|quota|credit|compute unit`)
)

// isExplicitThrottling reports whether the status, the code or the words name a rate limit or a quota.
func (e ProviderError) isExplicitThrottling() bool {
	return classByStatus[e.HTTPStatus] == RateLimited || e.Code == http.StatusTooManyRequests ||
		throttlePattern.MatchString(e.normalizeText())
}

// reclassifyTransactionError corrects failure for a method that takes a transaction. There "balance" and "limit"
// describe the sender or the transaction pool, unless the throttling is explicit.
func reclassifyTransactionError(providerError ProviderError, failure *Error) *Error {
	switch {
	case providerError.isExplicitThrottling() || failure.Class == Reverted:
		return failure
	case fundsPattern.MatchString(providerError.normalizeText()):
		return &Error{Class: InsufficientFunds, HTTPStatus: providerError.HTTPStatus, RPCCode: providerError.Code}
	case failure.Class == RateLimited:
		return &Error{Class: Transient, HTTPStatus: providerError.HTTPStatus, RPCCode: providerError.Code}
	}
	return failure
}

func (e ProviderError) classify(text string) Class {
	if e.Code == codeUnknownTag {
		return Unsupported
	}
	class := Transient
	for _, p := range errorPatterns {
		if p.matches(text) {
			class = p.class
			break
		}
	}
	if class != Transient {
		return class
	}
	if class, ok := classByCode[e.Code]; ok && !strings.Contains(text, "time") {
		return class
	}
	if class, ok := classByStatus[e.HTTPStatus]; ok {
		return class
	}
	return Transient
}

// normalizeText returns the message and the data in lower case, without URLs and HTML markup, whose words would cause
// false matches.
func (e ProviderError) normalizeText() string {
	message := truncateText(e.Message)
	if strings.HasPrefix(strings.TrimSpace(message), "<") {
		var headings []string
		for _, match := range headingPattern.FindAllStringSubmatch(message, 2) {
			headings = append(headings, match[1])
		}
		message = strings.Join(headings, ". ")
	}
	if data := truncateText(string(e.Data)); data != "" && data != "null" {
		message += "; " + jsonKeyPattern.ReplaceAllString(data, "")
	}
	text := wordSeparatorPattern.ReplaceAllString(urlPattern.ReplaceAllString(strings.ToLower(message), ""), "$1 $2")
	return strings.TrimSpace(methodPattern.ReplaceAllString(text, "${1}_$2"))
}

func truncateText(text string) string { return text[:min(len(text), maxErrorText)] }
