package rpc

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
)

const (
	// MaxRevertData and MaxRevertReason bound, in bytes, what an Error keeps of a revert.
	MaxRevertData   = 1024
	MaxRevertReason = 200

	heightPattern = `(0x[0-9a-f]+|\d+)`
)

var (
	// A pair of heights is a suggestion only after a word such as "try"; otherwise it echoes the request.
	suggestedRangePattern = regexp.MustCompile(`(?:\b(?:re)?try\b|should work|suggest|\buse\b|recommend)[^\d]{0,40}` +
		heightPattern + `"?(?:, ?| ?- ?|\.\.=?| to |, ?"?to ?(?:block)?"?[:= ]+"?)` + heightPattern + `\b`)
	dataRangePattern = regexp.MustCompile(`"from(?:block)?": ?"?` + heightPattern +
		`.*"to(?:block)?": ?"?` + heightPattern)

	numberPattern      = regexp.MustCompile(`\b(0x[0-9a-f]+|\d{1,3}(?:[,_]\d{3})+|\d+)(k?)\b`)
	limitPrefixPattern = regexp.MustCompile(`(limit|max|most|up to|than|over|above|exceed|within|cap|allow|only|` +
		`restricted|under|reduce|[<>]=?)[^\d]{0,40}$`)
	limitSuffixPattern        = regexp.MustCompile(`^[ -](blocks? )?(range )?(limit|max|cap|allowed|or (less|fewer))`)
	requestValuePrefixPattern = regexp.MustCompile(`(\b(requested|got|given|actual|received|from|` +
		`(from|to|start|end) ?block|was|code|status)( range)?\W*|\[|-)$`)
	otherUnitPattern = regexp.MustCompile(`^ ?(ms|s|sec\w*|[km]b|bytes|logs|results)\b`)

	waitPattern = regexp.MustCompile(`(?:retry|again|reset|wait|back ?off)[^\d]{0,20}?(seconds?|ms)?\W*` +
		`((?:\d+(?:\.\d+)?(?:ms|h|m|s))+\b|\d+(?:\.\d+)?) ?(milli|ms|sec|min|hour)?`)
	waitUnits = map[string]string{"milli": "ms", "ms": "ms", "min": "m", "hour": "h"}

	revertHexPattern = regexp.MustCompile(`0x(?:[0-9a-fA-F]{2})+`)
)

func parseSuggestedRange(text string) LimitHint {
	for _, pattern := range []*regexp.Regexp{suggestedRangePattern, dataRangePattern} {
		if match := pattern.FindStringSubmatch(text); match != nil {
			if from, to := parseNumber(match[1]), parseNumber(match[2]); from <= to {
				return LimitHint{From: from, To: to}
			}
		}
	}
	return LimitHint{}
}

// parseStatedLimit returns the smallest number that text presents as a limit, or zero. A rejected size that is echoed
// beside the limit is always larger.
func parseStatedLimit(text string) uint64 {
	var smallest uint64
	for _, matchOffsets := range numberPattern.FindAllStringSubmatchIndex(text, -1) {
		before, after := text[max(0, matchOffsets[0]-64):matchOffsets[0]], text[matchOffsets[1]:]
		if requestValuePrefixPattern.MatchString(before) || otherUnitPattern.MatchString(after) ||
			!limitPrefixPattern.MatchString(before) && !limitSuffixPattern.MatchString(after) {
			continue
		}
		n := parseNumber(text[matchOffsets[2]:matchOffsets[3]])
		if matchOffsets[5] > matchOffsets[4] {
			n *= 1000
		}
		if n > 0 && (smallest == 0 || n < smallest) {
			smallest = n
		}
	}
	return smallest
}

// parseNumber reads hexadecimal, or decimal with separators. It returns zero for a number too large to be a height.
func parseNumber(digits string) uint64 {
	base := 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(strings.NewReplacer(",", "", "_", "").Replace(digits), base, 48)
	if err != nil {
		return 0
	}
	return n
}

func parseSuggestedWait(text string) time.Duration {
	match := waitPattern.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	if wait, err := time.ParseDuration(match[2]); err == nil {
		return wait
	}
	unit, ok := waitUnits[match[1]+match[3]]
	if !ok {
		unit = "s"
	}
	wait, _ := time.ParseDuration(match[2] + unit) // zero if it is malformed
	return wait
}

// parseRetryAfter reads the Retry-After header, which holds seconds or a date.
func parseRetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if date, err := http.ParseTime(value); err == nil {
		return max(0, time.Until(date))
	}
	wait, _ := time.ParseDuration(value + "s") // zero if it is absent or malformed
	return max(0, wait)
}

// parseRevert extracts the revert bytes from data. Nodes send them bare, after a word, or inside an object.
func parseRevert(data json.RawMessage) (raw []byte, reason string) {
	raw = common.FromHex(string(revertHexPattern.Find(data[:min(len(data), 4*MaxRevertData)])))
	reason, _ = abi.UnpackRevert(raw) // empty for a custom error
	return raw[:min(len(raw), MaxRevertData)], strings.ToValidUTF8(reason[:min(len(reason), MaxRevertReason)], "")
}
