package casper

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/internal/shareddata"
)

func parseStoredValue(text string) (s storedValue) {
	_ = json.Unmarshal([]byte(text), &s)
	return s
}

// decodeAs returns the value as text, or "error".
func decodeAs(s storedValue, name string, isOdra bool) string {
	v, err := s.parseCLValue()
	if err == nil && isOdra {
		v, err = v.unwrapOdra()
	}
	var result any
	switch {
	case err != nil:
	case name == typeBool:
		result, err = v.decodeBool()
	case integerSizes[name] > 0:
		result, err = v.decodeInteger(name)
	default:
		result, err = v.decodeAddress(name)
	}
	if err != nil {
		return "error"
	}
	return fmt.Sprint(result)
}

func TestValuesAreDecodedStrictly(t *testing.T) {
	repeatedBytes := strings.Repeat("11", 20)
	for _, c := range []struct{ clType, bytes, typeName, expected string }{
		{`"Bool"`, "01", "Bool", "true"}, {`"Bool"`, "00", "Bool", "false"}, {`"Bool"`, "02", "Bool", "error"},
		{`"Bool"`, "", "Bool", "error"}, {`"Bool"`, "0100", "Bool", "error"}, {`"U8"`, "01", "Bool", "error"},
		{`"U8"`, "03", "U8", "3"}, {`"U32"`, "05010000", "U32", "261"}, {`"U32"`, "050000", "U32", "error"},
		{`"U32"`, "0x05000000", "U32", "error"}, {`"I32"`, "05000000", "U32", "error"},
		{`"U32"`, "0500000000", "U32", "error"},
		{`"U256"`, "00", "U256", "0"}, {`"U256"`, "020001", "U256", "256"}, {`"U256"`, "020500", "U256", "5"},
		{`"U256"`, "", "U256", "error"}, {`"U256"`, "0205", "U256", "error"},
		{`"U128"`, "11" + strings.Repeat("00", 17), "U128", "error"},
		{`"U512"`, "09000000000000000001", "U512", "error"},
		{`{ "ByteArray": 20 }`, repeatedBytes, "ByteArray", "0x" + repeatedBytes},
		{`{"ByteArray":20}`, repeatedBytes + "11", "ByteArray", "error"},
		{`{"List":"U8"}`, "14000000" + repeatedBytes, "List<U8>", "0x" + repeatedBytes},
		{`{"List":"U8"}`, "15000000" + repeatedBytes, "List<U8>", "error"},
		{`"String"`, "28000000" + strings.Repeat("31", 40), "String", "0x" + repeatedBytes},
		{`"String"`, "020000006162", "String", "error"},
		{`{"List":"U8"}`, "0100000001", "odra Bool", "true"}, {`{"List":"U8"}`, "0400000064000000", "odra U32", "100"},
		{`{"List":"U8"}`, "0400000064000000", "odra U64", "error"}, {`"Bool"`, "01", "odra Bool", "error"},
	} {
		name, isOdra := strings.CutPrefix(c.typeName, "odra ")
		s := parseStoredValue(fmt.Sprintf(`{"CLValue":{"cl_type":%s,"bytes":%q,"parsed":7}}`, c.clType, c.bytes))
		if got := decodeAs(s, name, isOdra); got != c.expected {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestSelectCurrentContract(t *testing.T) {
	formatEntry := func(major, number int) string {
		return fmt.Sprintf(`{"protocol_version_major":%d,"contract_version":%d,"contract_hash":"contract-%s"}`,
			major, number, strings.Repeat(fmt.Sprintf("%X%X", major+9, number), 32))
	}
	versions := strings.Join([]string{formatEntry(1, 1), formatEntry(2, 1), formatEntry(1, 9)}, ",")
	for disabled, expected := range map[string]string{
		`[]`: "b1", `[[1,1]]`: "b1", `[[2,1]]`: "a9", `[[2,1],[1,9]]`: "a1", `[[2,1],[1,9],[1,1]]`: "",
		`[{"protocol_version_major":2,"contract_version":1}]`: "a9",
		`[{"protocol_version_major":2,"entity_version":1}]`:   "a9",
		`null`: "", `[null]`: "", `[[2]]`: "", `[[2,1,0]]`: "", `[[2,null]]`: "", `[[2,-1]]`: "", `["2.1"]`: "",
		`[{"protocol_version_major":2}]`: "", `[{"protocol_version_major":2,"version":1}]`: "",
	} {
		got, err := parseStoredValue(`{"ContractPackage":{"versions":[` + versions + `],"disabled_versions":` +
			disabled + `}}`).selectCurrentContract()
		if got.hash != strings.Repeat(expected, 32) || (err != nil) != (expected == "") {
			t.Errorf("%s: got %s, %v", disabled, got.hash, err)
		}
	}
}

func TestItemKeys(t *testing.T) {
	layout, repeatedBytes := must(Layout{Style: "Odra"}.Resolve()), common.Address(bytes.Repeat([]byte{0x11}, 20))
	checksummed := common.HexToAddress("0x06d4eF8d1b2969aA8713F3748D8304AafDC4d5d7")
	for expected, got := range map[string]storageKey{
		"270c07945707b0a86fdbd6930e7bb3cae8978a3bcfb6659e8062ef39ec58c32a": layout.deriveVariableKey(layout.Count),
		"5e573bb91bfad761464db4c7f5af3b7b35bb4ea8a12a1581626b7fdfc6791764": layout.deriveVariableKey(layout.Threshold),
		"2cb3e86484259e83beaceab44a81165fd33a5b16396d7931d6deccc93679f8ec": layout.deriveAddressKey(1),
		"1033edf01ad51f8d8abc0b1897bb3e01f401aba93137f209c5a48bca4385eec0": layout.deriveFlagKey(repeatedBytes),
		"8d03138bb94a0ab8f20195a0112e94470ee0d2ec33bd64efa4d23fbeafdf53fd": layout.deriveVariableKey("1.2"),
		"34514907fcda0f101182c6e5e8f75fac6d30e323abad9fd6ed0da15e566839f1": layout.deriveEntryKey("25", "",
			[]byte{1, 0, 0, 0, 0, 0, 0, 0}),
		"06d4ef8d1b2969aa8713f3748d8304aafdc4d5d7": must(Layout{}.Resolve()).deriveFlagKey(checksummed),

		"0x06d4ef8d1b2969aa8713f3748d8304aafdc4d5d7": must(Layout{AddressText: "0x"}.Resolve()).
			deriveFlagKey(checksummed),
		"0x06d4eF8d1b2969aA8713F3748D8304AafDC4d5d7": must(Layout{AddressText: "checksum"}.Resolve()).
			deriveFlagKey(checksummed),
	} {
		if got.item != expected {
			t.Errorf("got %s, expected %s", got.item, expected)
		}
	}
	for _, invalid := range []Layout{{Style: "flat"}, {IntegerType: "I32"}, {Style: Odra, Count: "count"},
		{Style: Odra, Flags: "1.1.1.1.1.1.1.1.1"}} {
		if _, err := invalid.Resolve(); err == nil {
			t.Errorf("%+v was accepted", invalid)
		}
	}
}

func loadRecording(t *testing.T, name string) storedValue {
	var file struct {
		Stored  storedValue `json:"stored_value"`
		Package storedValue
		Result  json.RawMessage
	}
	for data := shareddata.Read(t, "casper/"+name+".json"); data != nil; data, file.Result = file.Result, nil {
		if err := json.Unmarshal(data, &file); err != nil {
			t.Fatal(err)
		}
	}
	if file.Package != nil {
		return file.Package
	}
	return file.Stored
}

func TestRecordedPackages(t *testing.T) {
	for name, expected := range map[string]string{
		"query-contract-package-2.0": "hash-52809f51", "query-contract-package-1.5": "hash-52809f51",
		"query-package-prerelease": "entity-contract-a5cf5917", "get-package-contract-package": "hash-25aa2d3c",
		"get-package-package-hash":        "entity-contract-e51af99d",
		"get-package-package-addr.result": "entity-contract-e51af99d",
		"query-entity-contract":           "", "get-item-contract-1.5": "", "query-named-key": "",
	} {
		got, err := loadRecording(t, name).selectCurrentContract()
		if (err != nil) != (expected == "") || !strings.HasPrefix(got.key(), expected) {
			t.Errorf("%s: %s, %v", name, got.key(), err)
		}
	}
}

func TestRecordedValues(t *testing.T) {
	for _, c := range []struct{ name, typeName, expected string }{
		{"clvalue-bool.result", "Bool", "true"}, {"clvalue-u8.result", "U8", "1"}, {"dictionary-item-u64", "U64", "1"},
		{"clvalue-u32.result", "U32", fmt.Sprint(math.MaxUint32)},
		{"clvalue-u64.result", "U64", fmt.Sprint(uint64(math.MaxUint64))},
		{"clvalue-u256.result", "U256", "error"}, {"clvalue-bytearray.result", "ByteArray", "error"},
		{"clvalue-option-some.result", "Bool", "error"}, {"clvalue-option-none.result", "Bool", "error"},
		{"query-named-key", "String", "error"},
	} {
		if got := decodeAs(loadRecording(t, c.name), c.typeName, false); got != c.expected {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	if text := must(must(loadRecording(t,
		"clvalue-string.result").parseCLValue()).extractPayload(typeString)); string(text) != "the string" {
		t.Errorf("got %q", text)
	}
}

func TestRecordedRepliesOverHTTP(t *testing.T) {
	replies := make(chan []byte, 4)
	for _, name := range []string{"status-2.0", "query-contract-package-2.0", "status-2.0", "error-invalid-params"} {
		replies <- shareddata.Read(t, "casper/"+name+".json")
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(<-replies)
	}))
	defer server.Close()
	reader := New(Config{
		Endpoint: chains.Endpoint{URL: chains.Secret(server.URL)}, ChainName: "dev-net",
		Limits: chains.ListLimits{MaxBlockAge: 100 * 365 * 24 * time.Hour},
	})
	if state := must(reader.fetchSnapshot(t.Context())); state.height != 170022 || state.root[:8] != "18502c79" ||
		state.contract.hash[:8] != "52809f51" {
		t.Errorf("got %+v", state)
	}
	if f := requireListFailure(t, reader); f.RPCCode != -32602 || strings.Contains(f.Error(), "slice") {
		t.Error(f)
	}
}

func FuzzStoredValue(f *testing.F) {
	f.Add(`{"CLValue":{"cl_type":"U256","bytes":"020001"}}`)
	f.Add(`{"CLValue":{"cl_type":{"List":"U8"},"bytes":"0100000001"}}`)
	f.Add(`{"Package":{"versions":[{"entity_version_key":[2,1],"entity_addr":"entity-contract-` +
		strings.Repeat("ab", 32) + `"}],"disabled_versions":[]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		s := parseStoredValue(text)
		if c, err := s.selectCurrentContract(); err == nil && len(c.hash) != 64 {
			t.Errorf("contract %q", c.hash)
		}
		v, err := s.parseCLValue()
		if err != nil {
			return
		}
		// The encoding is prefix-free, so one more byte must invalidate any accepted value.
		longer := parseStoredValue(fmt.Sprintf(`{"CLValue":{"cl_type":%s,"bytes":"%x00"}}`, v.clType, v.bytes))
		for _, name := range []string{"Bool", "U8", "U32", "U64", "U256", typeByteArray, typeByteList, typeString} {
			for _, isOdra := range []bool{false, true} {
				if decodeAs(s, name, isOdra) != "error" && decodeAs(longer, name, isOdra) != "error" {
					t.Errorf("%s ignores a byte", name)
				}
			}
		}
	})
}
