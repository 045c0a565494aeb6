package rpc_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/trestle/trestle/chains/rpc"
)

func TestElementLimitRejectsReply(t *testing.T) {
	reply := `{"id":1,"result":[` + strings.Repeat("0,", rpc.MaxElements) + `0]}`
	if got := requireCallError(t,
		startClient(t, rpc.Config{}, newFixedHandler(200, reply))); got.Kind != rpc.KindTooLarge {
		t.Errorf("got %v", got)
	}
}

func FuzzCountElements(f *testing.F) {
	for _, seed := range []string{`1`, `[]`, `[{},{}]`, `{"a":{"a":[1,[2,3]],"a":null}}`, `[":::",",[{","\":\\",1]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got := rpc.CountElements(text)
		if !json.Valid(text) {
			return
		}
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if expected := countTokens(decoder); got != expected {
			t.Errorf("%s has %d, not %d", text, expected, got)
		}
	})
}

// countTokens is the reference implementation of CountElements, for the decoder's next value.
func countTokens(decoder *json.Decoder) (count int) {
	token, _ := decoder.Token()
	opening, isNested := token.(json.Delim)
	if !isNested {
		return 0
	}
	if !decoder.More() {
		count++
	}
	for decoder.More() {
		count += countTokens(decoder)
		if opening == '[' {
			count++
		}
	}
	_, _ = decoder.Token()
	return count
}
