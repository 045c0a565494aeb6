package source

import (
	"slices"
	"testing"
)

func TestHeadBatchesPutSmallestRoutesFirst(t *testing.T) {
	operations := make([]*operationReport, 201)
	for i := range operations {
		operations[i] = &operationReport{}
	}
	operations[200].Route.Destination = 1
	var sizes []int
	batches := planHeadBatches(operations)
	for _, batch := range batches {
		sizes = append(sizes, len(batch))
	}
	if !slices.Equal(sizes, []int{1, 64, 136}) || batches[0][0] != operations[200] {
		t.Errorf("batch sizes are %v", sizes)
	}
}
