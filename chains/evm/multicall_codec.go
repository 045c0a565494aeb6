package evm

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

// The limits and the encoding of the deployless multicall: an eth_call without a recipient, whose creation code makes
// the reads and returns their results, so that no contract has to be deployed. multicall/Multicall.yul specifies its
// input and output.
const (
	maxMulticallInput  = 49152 // the size limit of creation code (EIP-3860)
	maxMulticallOutput = 24576 // the size limit of deployed code (EIP-170)

	selectorSize    = 4
	groupHeaderSize = 30
	longHeaderSize  = 3
	tagLong         = 0xFE
	tagFailed       = 0xFF
)

//go:embed multicall/Multicall.bin
var multicallHex string

// multicallCode is the compiled multicall/Multicall.yul. `make generate` rebuilds it.
var multicallCode = common.FromHex(strings.TrimSpace(multicallHex))

// canShareGroup reports whether reads[i] can share the group header of reads[i-1].
func canShareGroup(reads []*Read, i int) bool {
	if i == 0 {
		return false
	}
	a, b := reads[i-1], reads[i]
	return a.to == b.to && a.maxResultSize == b.maxResultSize && len(a.data) == len(b.data) &&
		bytes.Equal(a.data[:selectorSize], b.data[:selectorSize])
}

// countFittingReads returns the length of the longest prefix of reads that is within maxMulticallInput and, even if
// every result has its maximum size, within maxMulticallOutput.
func countFittingReads(reads []*Read) int {
	inputSize, outputSize := len(multicallCode), 1
	for i, read := range reads {
		if !canShareGroup(reads, i) {
			inputSize += groupHeaderSize
		}
		inputSize += len(read.data) - selectorSize
		outputSize += longHeaderSize + read.maxResultSize
		if inputSize > maxMulticallInput || outputSize > maxMulticallOutput {
			return i
		}
	}
	return len(reads)
}

// encodeMulticall returns the creation code that executes reads, all of which must fit (see countFittingReads).
func encodeMulticall(reads []*Read) []byte {
	code := slices.Clone(multicallCode)
	var countOffset int
	for i, read := range reads {
		if !canShareGroup(reads, i) {
			code = append(append(code, read.to[:]...), read.data[:selectorSize]...)
			code = binary.BigEndian.AppendUint16(code, uint16(len(read.data)-selectorSize))
			code = binary.BigEndian.AppendUint16(code, uint16(read.maxResultSize))
			countOffset, code = len(code), append(code, 0, 0)
		}
		binary.BigEndian.PutUint16(code[countOffset:], binary.BigEndian.Uint16(code[countOffset:])+1)
		code = append(code, read.data[selectorSize:]...)
	}
	return code
}

// decodeMulticallOutput parses the output of a multicall. It returns false unless output holds exactly readCount
// outcomes.
func decodeMulticallOutput(output []byte, readCount int) ([]readOutcome, bool) {
	output, ok := bytes.CutPrefix(output, []byte{0})
	outcomes := make([]readOutcome, 0, readCount)
	for ok && len(output) > 0 && len(outcomes) < readCount {
		size := 1
		switch output[0] {
		case tagFailed:
			outcomes = append(outcomes, readOutcome{isReverted: true})
		case tagLong:
			if len(output) < longHeaderSize {
				return nil, false
			}
			size = longHeaderSize + int(binary.BigEndian.Uint16(output[1:]))
			if size > len(output) {
				return nil, false
			}
			outcomes = append(outcomes, readOutcome{result: output[longHeaderSize:size]})
		default:
			outcomes = append(outcomes, readOutcome{result: common.LeftPadBytes(output[:1], wordSize)})
		}
		output = output[size:]
	}
	return outcomes, ok && len(output) == 0 && len(outcomes) == readCount
}
