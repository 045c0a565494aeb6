package evidence

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

func TestOriginKeepsOnlyAgreedFields(t *testing.T) {
	metadata := messages.TransferMetadata{Sender: common.Address{1}, BlockTime: 2}
	complete := response{Value: checkResult{Verdict: messages.Verified, Metadata: metadata}}
	partial := response{Value: checkResult{Value: messages.Evidence{Block: 7}}}
	otherSender := complete
	otherSender.Value.Metadata.Sender = common.Address{9}
	if actual := combineMetadata([]response{complete, complete, partial}); actual != metadata {
		t.Errorf("got %+v, expected %+v", actual, metadata)
	}
	if actual := combineMetadata(
		[]response{otherSender, complete},
	); actual != (messages.TransferMetadata{BlockTime: 2}) {
		t.Errorf("got %+v, expected only the block's time", actual)
	}
}
