package evm_test

import (
	"encoding/json"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/internal/shareddata"
	"github.com/trestle/trestle/messages"
)

// visitObjects calls visit for every object in a decoded JSON value, innermost first.
func visitObjects(value any, visit func(object)) {
	switch typed := value.(type) {
	case object:
		for _, member := range typed {
			visitObjects(member, visit)
		}
		visit(typed)
	case []any:
		for _, element := range typed {
			visitObjects(element, visit)
		}
	}
}

// mapFields returns a mutation that replaces each of the named fields that an object has.
func mapFields(replaceValue func(any) any, names ...string) func(object) {
	return func(o object) {
		for _, name := range names {
			if value, ok := o[name]; ok {
				o[name] = replaceValue(value)
			}
		}
	}
}

func padQuantity(value any) any { return "0x0000" + value.(string)[2:] }

// newNeutralMutations returns mutations that change a block or receipt without changing any fact that a signature
// depends on.
func newNeutralMutations() map[string]func(object) {
	quantities := []string{"number", "blockNumber", "status", "timestamp", "logIndex"}
	hexFields := []string{"hash", "blockHash", "transactionHash", "address", "data", "number", "blockNumber"}
	newPrepender := func(element any) func(any) any {
		return func(list any) any { return append([]any{element}, list.([]any)...) }
	}
	mutations := map[string]func(object){
		"leading zeros":  mapFields(padQuantity, quantities...),
		"JSON numbers":   mapFields(func(v any) any { return hexutil.MustDecodeUint64(v.(string)) }, quantities...),
		"upper case":     mapFields(func(v any) any { return strings.ToUpper(v.(string)) }, hexFields...),
		"boolean status": mapFields(func(v any) any { return v == "0x1" }, "status"),
		"transaction objects": mapFields(func(list any) any {
			var objects []any
			for _, hash := range list.([]any) {
				objects = append(objects, object{"hash": hash, "type": "0x7e"})
			}
			return objects
		}, "transactions"),
		"null transaction": mapFields(newPrepender(nil), "transactions"),
		"null log":         mapFields(newPrepender(nil), "logs"),
		"malformed log":    mapFields(newPrepender(object{"address": "0x1", "topics": 7}), "logs"),
		"logs without location": func(o object) {
			if o["topics"] != nil {
				delete(o, "blockHash")
				o["transactionHash"], o["blockNumber"] = nil, ""
			}
		},
		"removed copies": mapFields(func(list any) any {
			logs := slices.Clone(list.([]any))
			for _, log := range list.([]any) {
				removed := maps.Clone(log.(object))
				removed["removed"], removed["blockHash"] = true, common.Hash{1}
				logs = append(logs, removed)
			}
			return logs
		}, "logs"),
	}
	for name, value := range map[string]any{"null": nil, "empty": "", "0x": "0x", "text": "n/a", "list": []any{-1.5}} {
		mutations["unused fields are "+name] = mapFields(func(any) any { return value },
			"logIndex", "logsBloom", "timestamp", "removed", "transactionsRoot", "transactionIndex", "type", "gasUsed")
	}
	return mutations
}

// decodeRecording decodes a shared recording into T, after applying mutate to each of its objects.
func decodeRecording[T any](t *testing.T, name string, mutate func(object)) (decoded T) {
	t.Helper()
	var tree any
	requireNoError(t, json.Unmarshal(shareddata.Read(t, "blocks/"+name), &tree))
	visitObjects(tree, mutate)
	requireNoError(t, json.Unmarshal(must(json.Marshal(tree)), &decoded))
	return decoded
}

func TestMainnetBlocksDecodeUnderEveryNeutralMutation(t *testing.T) {
	mutations := newNeutralMutations()
	mutations["unchanged"] = func(object) {}
	for directory, expected := range map[string]struct {
		number                                  evm.Quantity
		transactionCount, failedCount, logCount int
	}{
		"ethereum-21925176":    {21925176, 202, 3, 463},
		"optimism-154497277":   {154497277, 42, 2, 190},
		"arbitrum-150000000":   {150000000, 5, 0, 18},
		"base-49835559-header": {49835559, 6485, 0, 0},
	} {
		reference := decodeRecording[struct {
			Hash      common.Hash
			LogsBloom types.Bloom
		}](t, directory+"/block.json", func(object) {})
		for name, mutate := range mutations {
			header := decodeRecording[evm.Header](t, directory+"/block.json", mutate)
			if header.Number != expected.number || header.Hash != reference.Hash ||
				len(header.Transactions) != expected.transactionCount {
				t.Fatalf("%s, %s: block %+v has %d transactions",
					directory, name, header.Block(), len(header.Transactions))
			}
			if expected.logCount == 0 {
				continue // only the header was recorded
			}
			var bloom types.Bloom
			var failedCount, logCount int
			for i, receipt := range decodeRecording[[]evm.Receipt](t, directory+"/receipts.json", mutate) {
				if receipt.Status == nil || receipt.TxHash != header.Transactions[i] ||
					receipt.BlockHash != header.Hash {
					t.Fatalf("%s, %s: receipt %d is %+v", directory, name, i, receipt)
				}
				if !receipt.Succeeded() {
					failedCount++
				}
				for _, log := range receipt.Logs {
					logCount++
					bloom.Add(log.Address[:])
					for _, topic := range log.Topics {
						bloom.Add(topic[:])
					}
				}
			}
			if failedCount != expected.failedCount || logCount != expected.logCount || bloom != reference.LogsBloom {
				t.Errorf("%s, %s: %d failed receipts and %d logs, or a wrong bloom",
					directory, name, failedCount, logCount)
			}
		}
	}
}

func TestEvidenceIsUnchangedByNeutralMutations(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 2)
	for name, mutate := range newNeutralMutations() {
		t.Run(name, func(t *testing.T) {
			reader := newMutatingReader(t, net.Alpha, "", func(x *exchange) { visitObjects(x.Result, mutate) })
			assertVerified(t, reader, net.Alpha, newRequests(route, sent...), sent...)
			reader.assertCallCount(t, 4)
			assertVerified(t, reader, net.Alpha, newRequests(route, sent[0]), sent[0])
		})
	}
}

func TestEvidenceAmongMainnetReceipts(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 2)
	for _, directory := range []string{"ethereum-21925176", "optimism-154497277", "arbitrum-150000000"} {
		reader := newMutatingReader(t, net.Alpha, "", func(x *exchange) {
			switch x.Method {
			case "eth_getBlockByNumber":
				devnetResult := x.Result.(object)
				block := decodeRecording[object](t, directory+"/block.json", func(object) {})
				block["number"], block["hash"] = devnetResult["number"], devnetResult["hash"]
				block["transactions"] = append(block["transactions"].([]any), devnetResult["transactions"].([]any)...)
				x.Result = block
			case "eth_getBlockReceipts":
				devnetResult := x.Result.([]any)
				recorded := decodeRecording[[]any](t, directory+"/receipts.json", func(o object) {
					receipt := devnetResult[0].(object)
					o["blockNumber"], o["blockHash"] = receipt["blockNumber"], receipt["blockHash"]
				})
				x.Result = slices.Concat(recorded, []any{nil, "n/a", object{"status": "?"}}, devnetResult)
			}
		})
		assertVerified(t, reader, net.Alpha, newRequests(route, sent...), sent...)
		reader.assertCallCount(t, 4)
	}
}

func TestPartialRepliesNeitherProveNorRefute(t *testing.T) {
	route := net.ERC20.ToHub
	sent := sendFinalTransfers(t, route, 1)
	replaceValue := func(value any, name string) func(object) { return mapFields(func(any) any { return value }, name) }
	for name, mutate := range map[string]func(object){
		"empty status":         replaceValue("0x", "status"),
		"status 2":             replaceValue("0x2", "status"),
		"removed as text":      replaceValue("true", "removed"),
		"odd-length data":      replaceValue("0x1", "data"),
		"short topic":          replaceValue([]any{"0x01"}, "topics"),
		"malformed block hash": replaceValue("0x", "blockHash"),
		"malformed list":       replaceValue([]any{common.Hash{1}, "n/a"}, "transactions"),
	} {
		reader := newMutatingReader(t, net.Alpha, "", func(x *exchange) {
			visitObjects(x.Result, mutate)
			if name == "malformed list" && strings.Contains(x.Method, "Receipt") {
				x.Result = nil
			}
		})
		if result := must(reader.VerifyTransfers(t.Context(),
			newRequests(route, sent...)))[0]; result.Verdict != messages.Unknown {
			t.Errorf("%s: got %+v, expected an unknown verdict", name, result)
		}
	}
}

func TestAccountAcceptsLeadingZeros(t *testing.T) {
	readAccount := func(mutate func(*exchange)) chains.Account {
		return must(newMutatingReader(t, net.Alpha, "", mutate).FetchAccount(t.Context(), net.Validators[0].Address))
	}
	expected := readAccount(func(*exchange) {})
	got := readAccount(func(x *exchange) {
		if _, isText := x.Result.(string); isText {
			x.Result = padQuantity(x.Result)
		}
		visitObjects(x.Result, mapFields(padQuantity, "baseFeePerGas", "number"))
	})
	if !reflect.DeepEqual(got, expected) || got.Balance.Big().Sign() == 0 {
		t.Errorf("got %+v, expected %+v", got, expected)
	}
}

func TestQuantityEncodings(t *testing.T) {
	const invalid = -1
	for text, expected := range map[string]int64{
		`"0x1f"`: 31, `"0X1F"`: 31, `"0x0001f"`: 31, `31`: 31, `"0x"`: 0, `"1"`: 1,
		`"31"`: invalid, `""`: invalid, `-1`: invalid, `"0x-1"`: invalid, `"0x1_0"`: invalid, `1.5`: invalid,
		`true`: invalid, `null`: invalid, `"0x1` + strings.Repeat("0", 64) + `"`: invalid,
	} {
		var quantity evm.Quantity
		var bigQuantity evm.BigQuantity
		quantityError := json.Unmarshal([]byte(text), &quantity)
		bigQuantityError := json.Unmarshal([]byte(text), &bigQuantity)
		if (quantityError != nil) != (expected == invalid) || (bigQuantityError != nil) != (expected == invalid) ||
			expected != invalid && (int64(quantity) != expected || bigQuantity.ToInt().Cmp(big.NewInt(expected)) != 0) {
			t.Errorf("%s: got %d (%v) and %d (%v)",
				text, quantity, quantityError, bigQuantity.ToInt(), bigQuantityError)
		}
	}
}

func FuzzDecodeReply(f *testing.F) {
	f.Add([]byte(`{"number":"0x1","transactions":[null,{"hash":1},""]}`))
	f.Add([]byte(`{"status":true,"blockNumber":1,"logs":[7,{"address":"` + common.Address{1}.Hex() + `"}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var header evm.Header
		if json.Unmarshal(text, &header) == nil && slices.Contains(header.Transactions, common.Hash{}) {
			t.Error("the header lists the zero hash")
		}
		var receipt evm.Receipt
		_ = json.Unmarshal(text, &receipt) // a failure leaves it without logs
		for _, log := range receipt.Logs {
			if log.Removed || log.TxHash != receipt.TxHash || log.BlockHash != receipt.BlockHash {
				t.Errorf("log %+v is not of receipt %+v", log, receipt)
			}
		}
	})
}
