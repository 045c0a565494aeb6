package source

import (
	"testing"
)

func TestIsAccountedFor(t *testing.T) {
	newReports := func(state operationState, providerCount int) []*operationReport {
		return []*operationReport{{state: state, providers: providerNames[:providerCount]}}
	}
	for name, test := range map[string]struct {
		dispatch foundDispatch
		expected bool
	}{
		"log without a receipt":        {foundDispatch{receipt: receiptUnknown}, false},
		"verified":                     {foundDispatch{operations: newReports(operationVerified, 1)}, true},
		"persisted, two of four":       {foundDispatch{operations: newReports(operationPersisted, 2)}, false},
		"persisted, three":             {foundDispatch{operations: newReports(operationPersisted, 3)}, true},
		"refuted, receipt unknown":     {foundDispatch{operations: newReports(operationRefuted, 3)}, false},
		"receipt agreed, no operation": {foundDispatch{receipt: receiptAgreed}, true},
		"corroborated, no operation":   {foundDispatch{receipt: receiptCorroborated}, false},
		"corroborated, persisted": {
			foundDispatch{receipt: receiptCorroborated, operations: newReports(operationPersisted, 2)}, false,
		},
		"corroborated, delivered": {
			foundDispatch{
				receipt:    receiptCorroborated,
				operations: []*operationReport{{state: operationPersisted, hasMessageEvidence: true}},
			},
			true,
		},
		"receipt agreed, unprocessed": {
			foundDispatch{receipt: receiptAgreed, operations: newReports(operationUnprocessed, 3)}, false,
		},
	} {
		if actual := isAccountedFor(&test.dispatch, newRule().IsSatisfiedBy); actual != test.expected {
			t.Errorf("%s: got %t, expected %t", name, actual, test.expected)
		}
	}
}
