package rpc_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/chains/rpc"
)

func classify(message string) *rpc.Error {
	return rpc.Classify(rpc.ProviderError{HTTPStatus: 200, Code: -32000, Message: message})
}

// The messages of this file follow those of nodes and gateways, but are not recordings.
func TestClassifyByMessage(t *testing.T) {
	for class, lines := range map[rpc.Class]string{
		rpc.TooManyResults: `Query returned more than 50000 results
			too many logs requested. Max logs per response is 20000
			Response size is larger than 150MB limit
			Response is too big
			The batch response was too large
			logs count exceeds the limit 10000
			Log limit exceeded
			result limit of 5000 reached, narrow your filter
			too many addresses
			exceed max topics
			query returns too many logs, narrow your filter: 20000
			Exceeded max limit of 10485760
			request entity too large
			unable to execute call: max code size exceeded
			Too many events in the requested block range
			the number of logs exceeds 10000`,
		rpc.BatchTooLarge: `Batch size is too large
			too many RPC calls in batch request
			Too many requests in batch
			The batch size limit was exceeded.
			Number of requests exceeds max batch size
			The batch request was too large`,
		rpc.RateLimited: `Too Many Requests
			rate-limited until 2026-01-01
			RATE_LIMIT_EXCEEDED
			You have exceeded your daily request limit
			Your account has run out of credits
			The key exceeds its limit of 25 requests per second
			request was throttled by the node
			You reached Public endpoint rate limit, please upgrade to paid plan
			Exceeded the quota usage
			too many concurrent requests
			You've reached the usage limit for your current plan
			request limit reached
			eth_getLogs is limited to 5 calls per minute
			Relay limit reached for this API key
			You have sent too many requests in a given amount of time`,
		rpc.Pruned: `historical state 0xabc is not available
			required historical state unavailable (reexec=128)
			state at block #123 is pruned
			No state available for block 0x1234
			World state unavailable for block
			height 100 is not available, lowest height is 5000
			old data not available due to pruning
			distance to target block exceeds maximum proof window
			requested block range is older than the retention period
			State already discarded for 0x12
			state histories haven't been fully stored; archive node required
			state is not available
			This request is not supported because your node is running with state pruning
			block is too old
			failed to load state at height 12; version does not exist (latest height: 99)`,
		rpc.Behind: `block not found
			finalized block not found
			header for hash not found
			requested to block 200 after last accepted block 100
			cannot query unfinalized data
			fromBlock is greater than latest block
			toBlock 120 exceeds the current head 100
			block number is in the future
			One of the blocks specified in filter (fromBlock, toBlock or blockHash) cannot be found
			invalid block range params
			BlockOutOfRangeError: block height is 10 but requested was 20
			node is syncing
			Unknown block number
			block with number 0x123 not found
			block #123 not found
			height 20 must be less than or equal to the current blockchain height 10
			failed to get the header of block 1000000: error fetching block number 1000000 header
			could not find block referenced by the hash 0x11
			requested block number is higher than the node's latest block
			block range exceeds latest synced block`,
		rpc.Unsupported: `Method not found
			Unsupported method: eth_getBlockReceipts
			eth_getBlockReceipts is not available on the Free tier - upgrade to Growth
			The method eth_getLogs is disabled
			Method not allowed
			API key is not allowed to access method
			batch requests are not supported
			'finalized' tag not supported on pre-merge network
			Not implemented
			contract creation calls are not available on the free plan, please upgrade
			invalid argument 0: hex string without 0x prefix`,
		rpc.Auth: `Invalid API key
			Must be authenticated!
			API key expired
			Your token is invalid or expired
			Origin not on whitelist.
			missing api_key
			Access denied
			account suspended
			This IP is banned
			project ID does not have access to this network
			API key disabled
			invalid-api-key`,
		rpc.Reverted: `execution reverted: rate limit exceeded
			execution reverted: block range too large, unauthorized
			VM Exception while processing transaction: revert
			VM execution error.
			Reverted 0x1234
			invalid opcode: INVALID
			gas required exceeds allowance (50000000)
			out of gas`,
		rpc.Transient: `internal error
			method handler crashed
			Bad Gateway
			context deadline exceeded
			query timeout exceeded
			upstream connect error or disconnect/reset before headers
			Service temporarily unavailable
			runtime error: index out of range [3] with length 3
			runtime error: slice bounds out of range, capacity 4
			dial tcp 10.0.0.1:8545: connection refused
			invalid character '<' looking for beginning of value: unexpected token
			We can't execute this request
			nonce too low
			this gateway takes no state override
			exceeds block gas limit
			timeout exceeded while fetching blocks
			Temporary internal error. Please retry`,
	} {
		for line := range strings.Lines(lines) {
			if got := classify(strings.TrimSpace(line)).Class; got != class {
				t.Errorf("%q is %s, expected %s", strings.TrimSpace(line), got, class)
			}
		}
	}
}

func TestRangeLimitHints(t *testing.T) {
	for message, expected := range map[string]uint64{
		"eth_getLogs and eth_newFilter are limited to a 10,000 blocks range":     10000,
		"ranges over 10000 blocks are not supported on freetier":                 10000,
		"Block range too large: maximum allowed is 500 blocks":                   500,
		"block range greater than 2000 max":                                      2000,
		"maximum [from, to] blocks distance: 10000":                              10000,
		"Requested range exceeds maximum RPC range limit":                        0,
		"exceeded maximum block range: requested 5000, max 1000":                 1000,
		"block range limit exceeded: 5000 > 100":                                 100,
		"logs are limited to a 2K block range":                                   2000,
		"Range of blocks allowed for your plan: 100":                             100,
		"The block range must be less than 3000 blocks (from 17 to 9000)":        3000,
		"block range 5000 is too large":                                          0,
		"Cannot request logs over more than 100 blocks":                          100,
		"max block range is 0x3e8":                                               1000,
		"query exceeds the 500 block limit":                                      500,
		"the difference between fromBlock and toBlock cannot exceed 1024":        1024,
		"Block range exceeds 50 blocks. Upgrade for up to 10,000 blocks":         50,
		"GetLogs query must be smaller than size 1024":                           1024,
		"too wide block range, the limit is 1000":                                1000,
		"invalid block range: max 2000":                                          2000,
		"eth_getLogs is limited to a 5 range, upgrade from discover plan":        5,
		"block range exceeds the limit of 100, buy credits for more":             100,
		"Block range is too large for a non-archive node, the maximum is 128":    128,
		"exceeded max allowed range":                                             0,
		"Maximum allowed number of requested blocks is 1000":                     1000,
		"log query spans 12000 blocks, which exceeds the limit of 5000":          5000,
		"range [100, 90000] is wider than 4096 blocks":                           4096,
		"requested block range [1, 5000] exceeds maximum of 1000 (code: -32005)": 1000,
	} {
		if got := classify(message); got.Class != rpc.RangeTooLarge ||
			got.Hint != (rpc.LimitHint{MaxBlocks: expected}) {
			t.Errorf("%q is %s %+v, expected a limit of %d", message, got.Class, got.Hint, expected)
		}
	}
}

func TestSuggestedRangeAddressAndBatchHints(t *testing.T) {
	for message, expected := range map[string]rpc.LimitHint{
		"query exceeds max results 20000, retry with the range 100-250":     {From: 100, To: 250},
		"Response size exceeded; try fromBlock 0x10 to 0x20":                {From: 16, To: 32},
		"more than 10000 logs. Try with this block range [0x20, 0x10]":      {},
		"more than 10000 logs in [16, 32]":                                  {},
		"1001 addresses specified in query, but only 1000 are allowed":      {Addresses: true},
		"maximum 10 calls in 1 batch":                                       {MaxCalls: 10},
		"batch limit 100 exceeded: 142 requests given":                      {MaxCalls: 100},
		"block range too large, limit 999999999999999999999999999999999999": {},
	} {
		if got := classify(message).Hint; got != expected {
			t.Errorf("%q hints %+v, expected %+v", message, got, expected)
		}
	}
}

func TestThrottlingWaitAndQuota(t *testing.T) {
	for _, tc := range []struct {
		message, data string
		wait          time.Duration
		isQuota       bool
	}{
		{"Too many requests, retry in 10m0s", "", 10 * time.Minute, false},
		{"Rate Limit Hit, limit will reset in 60 seconds", "", time.Minute, false},
		{"rate limited, try again in 2 minutes", "", 2 * time.Minute, false},
		{"Request throttled", `"retry-after 0.25s"`, 250 * time.Millisecond, false},
		{"too many requests", `{"try_again_in":"40ms"}`, 40 * time.Millisecond, false},
		{"too many requests", `{"retry_after_ms":500}`, 500 * time.Millisecond, false},
		{"daily request count exceeded", `{"rate":{"allowed_rps":1,"backoff_seconds":30}}`, 30 * time.Second, true},
		{"Monthly capacity limit exceeded.", "", 0, true},
		{"credits limited to 6000/sec", "", 0, false},
		{"over rate limit, see https://example.com/billing", "", 0, false},
	} {
		got := rpc.Classify(rpc.ProviderError{Message: tc.message, Data: json.RawMessage(tc.data)})
		if got.Class != rpc.RateLimited || got.Wait != tc.wait || got.Quota != tc.isQuota {
			t.Errorf("%q: %s, wait %s, quota %t", tc.message, got.Class, got.Wait, got.Quota)
		}
	}
}

func TestMessageOverridesCodeAndStatus(t *testing.T) {
	for _, tc := range []struct {
		status, code int
		message      string
		expected     rpc.Class
	}{
		{200, -32601, "no", rpc.Unsupported},
		{200, -32005, "no", rpc.RateLimited},
		{200, -32005, "query timeout exceeded", rpc.Transient},
		{200, 4444, "no", rpc.Pruned},
		{403, -32601, "no", rpc.Unsupported},
		{403, 0, "no", rpc.Auth},
		{429, 0, "try again later", rpc.RateLimited},
		{429, 0, "this key is temporarily blocked", rpc.RateLimited},
		{429, -32005, "block range too large", rpc.RangeTooLarge},
		{413, 0, "", rpc.TooManyResults},
		{200, 0, "<html><title>429 Too Many Requests</title>", rpc.RateLimited},
	} {
		if got := rpc.Classify(rpc.ProviderError{HTTPStatus: tc.status, Code: tc.code,
			Message: tc.message}); got.Class != tc.expected {
			t.Errorf("%+v: got %s", tc, got.Class)
		}
	}
}

func TestRevertReasonIsBounded(t *testing.T) {
	reason := "a\nb" + strings.Repeat("c", 253)
	data := "0x08c379a0" + strings.Repeat("0", 62) + "20" + strings.Repeat("0", 61) + "100" +
		hexutil.Encode([]byte(reason))[2:]
	for _, shape := range []string{`"%s"`, `"Reverted %s"`, `{"data":"%s"}`} {
		got := rpc.Classify(rpc.ProviderError{Message: "execution reverted",
			Data: []byte(strings.Replace(shape, "%s", data, 1))})
		if got.RevertReason != reason[:rpc.MaxRevertReason] || hexutil.Encode(got.RevertData) != data ||
			strings.Contains(got.Error(), "\n") {
			t.Errorf("%s: got %q", shape, got)
		}
	}
}

func FuzzClassifyKeepsNoText(f *testing.F) {
	f.Add("retry with the range 1-2, limit 2K blocks", `{"from":"0x1","to":"0x2"}`, -32005)
	f.Add("rate limit, retry in 1m", `"0x08c379a0"`, 3)
	f.Fuzz(func(t *testing.T, message, data string, code int) {
		got := rpc.Classify(rpc.ProviderError{Code: code, Message: message + secret, Data: []byte(data)})
		got.RevertReason = ""
		if got.Class == "" || got.Hint.From > got.Hint.To || got.Wait < 0 || strings.Contains(got.Error(), secret) {
			t.Errorf("got %#v", got)
		}
	})
}
