package delivery

import (
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// jobSpec describes a suspended job. Its index in a test's list is its message ID.
type jobSpec struct {
	route, revertID, amount byte
	probeAfter              time.Duration
}

func newBacklog(specs []jobSpec) *backlog {
	b := new(backlog)
	for index, spec := range specs {
		b.addJob(newSuspendedJob(byte(index), spec))
	}
	return b
}

func newSuspendedJob(id byte, spec jobSpec) *job {
	payload := xita.DirectMessage{MessageID: common.Hash{id}, Route: xita.RouteKey{ID: common.Hash{spec.route}}}
	return &job{
		payload: payload, revertID: common.Hash{spec.revertID}, amount: common.Hash{31: spec.amount},
		probeAfter: spec.probeAfter,
	}
}

func takeAll(take func() *job) (ids []byte) {
	for j := take(); j != nil; j = take() {
		ids = append(ids, j.payload.MessageID[0])
	}
	return ids
}

func TestTakeDueJob(t *testing.T) {
	tests := map[string]struct {
		jobs     []jobSpec
		expected []byte
	}{
		"routes alternate":      {[]jobSpec{{route: 1}, {route: 1}, {route: 1}, {route: 2}}, []byte{0, 3, 1, 2}},
		"smallest, then oldest": {[]jobSpec{{amount: 9}, {amount: 8}, {amount: 2}, {amount: 1}}, []byte{3, 0, 2, 1}},
		"rare cause":            {[]jobSpec{{}, {}, {}, {revertID: 1}}, []byte{0, 3, 1, 2}},
		"only due jobs":         {[]jobSpec{{route: 1, probeAfter: 11}, {route: 2, probeAfter: 10}}, []byte{1}},
	}
	for name, test := range tests {
		b := newBacklog(test.jobs)
		if actual := takeAll(func() *job { return b.takeDueJob(10) }); !slices.Equal(actual, test.expected) {
			t.Errorf("%s: order %v, expected %v", name, actual, test.expected)
		}
	}
}

func TestTakeSimilarJobPrefersRouteAndCause(t *testing.T) {
	b := newBacklog([]jobSpec{{route: 1, revertID: 7}, {route: 2}, {route: 2, revertID: 7, probeAfter: time.Hour}})
	recovered := newSuspendedJob(9, jobSpec{route: 2, revertID: 7})
	actual, expected := takeAll(func() *job { return b.takeSimilarJob(recovered) }), []byte{2, 1, 0}
	if !slices.Equal(actual, expected) {
		t.Errorf("order %v, expected %v", actual, expected)
	}
}
