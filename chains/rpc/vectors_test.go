package rpc_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/internal/shareddata"
)

func TestRecordedErrorVectors(t *testing.T) {
	var vectors []struct {
		Status  int             `json:"http_status"`
		Code    *int            `json:"code"`
		Message string          `json:"message"`
		Data    json.RawMessage `json:"data"`
		Class   rpc.Class       `json:"class"`
		Range   struct {
			From, To  uint64
			MaxBlocks uint64 `json:"max_blocks"`
		} `json:"suggested_range"`
	}
	if err := json.Unmarshal(shareddata.Read(t, "vectors/rpc-errors.json"), &vectors); err != nil || len(vectors) == 0 {
		t.Fatalf("%d vectors: %v", len(vectors), err)
	}
	for _, v := range vectors {
		client := startClient(t, rpc.Config{}, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(max(v.Status, http.StatusOK))
			if v.Code == nil && v.Status != 0 {
				_, _ = w.Write([]byte(v.Message))
				return
			}
			errorObject := map[string]any{"code": v.Code, "message": v.Message, "data": v.Data}
			_ = json.NewEncoder(w).Encode(map[string]any{"id": 1, "error": errorObject})
		})
		got := requireCallError(t, client)
		if got.Class != v.Class || got.Hint.From != v.Range.From || got.Hint.To != v.Range.To ||
			got.Hint.MaxBlocks != v.Range.MaxBlocks {
			t.Errorf("%q: got %s %+v, expected %s %+v", v.Message, got.Class, got.Hint, v.Class, v.Range)
		}
	}
}
