package p2p

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"iter"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/protocol"
	"google.golang.org/protobuf/encoding/protowire"
)

const (
	maxPacketBytes = pubsub.DefaultMaxMessageSize
	// maxPacketEntries limits the messages, subscriptions and control entries of one packet. A two-byte entry decodes
	// into hundreds of bytes, and an honest packet reaches maxPacketBytes first. A message ID is only a string, so
	// idsPerEntry IDs count as one entry.
	maxPacketEntries = 4096
	idsPerEntry      = 4

	controlField = 3 // of a packet
	pruneField   = 4 // of a control message; the only entry that lists anything but IDs
)

var errPacketTooLarge = errors.New("packet exceeds the size or entry limit")

// filteredHost wraps gossipsub's inbound streams. They block while the backlog is full, and fail at a packet that
// exceeds the limits.
//
// SECURITY: the limits are checked before gossipsub decodes the packet.
type filteredHost struct {
	host.Host
	backlog *backlog
	shed    func(reason string)
}

func (h filteredHost) SetStreamHandler(id protocol.ID, handle network.StreamHandler) {
	h.Host.SetStreamHandler(
		id,
		func(s network.Stream) { handle(&filteredStream{Stream: s, host: h, source: bufio.NewReader(s)}) },
	)
}

type filteredStream struct {
	network.Stream
	host   filteredHost
	source *bufio.Reader
	// unread is the remainder of a checked packet. err is returned by every later read, because gossipsub ignores the
	// first error.
	unread []byte
	err    error
}

func (s *filteredStream) Read(p []byte) (int, error) {
	if s.unread == nil && s.err == nil {
		s.host.backlog.waitForCapacity()
		s.unread, s.err = readPacket(s.source)
		if errors.Is(s.err, errPacketTooLarge) {
			s.host.shed(ShedTooLarge)
		}
		s.host.backlog.waitForCapacity() // The backlog may have filled during the read.
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	if len(s.unread) == 0 {
		s.unread = nil
	}
	return n, s.err
}

// readPacket returns one gossipsub RPC from source, including its length prefix.
func readPacket(source *bufio.Reader) ([]byte, error) {
	size, err := binary.ReadUvarint(source)
	if err != nil {
		return nil, err
	}
	if size > maxPacketBytes {
		return nil, errPacketTooLarge
	}
	packet := make([]byte, protowire.SizeBytes(int(size)))
	body := packet[binary.PutUvarint(packet, size):]
	if _, err := io.ReadFull(source, body); err != nil {
		return nil, err
	}
	if computePacketWeight(body) > maxPacketEntries*idsPerEntry {
		return nil, errPacketTooLarge
	}
	return packet, nil
}

// computePacketWeight returns the decoding cost of packet, in message IDs.
func computePacketWeight(packet []byte) (weight int) {
	for number, part := range iterateFields(packet) {
		weight += idsPerEntry
		if number != controlField {
			continue
		}
		for number, entry := range iterateFields(part) {
			weight += idsPerEntry
			for range iterateFields(entry) {
				weight++
				if number == pruneField {
					weight += idsPerEntry - 1
				}
			}
		}
	}
	return weight
}

// iterateFields yields the fields of a protobuf message, with the content of length-delimited ones. It stops at the
// first malformed field, as a decoder does.
func iterateFields(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for len(message) > 0 {
			number, kind, size := protowire.ConsumeField(message)
			if size < 0 {
				return
			}
			var content []byte
			if _, _, tagSize := protowire.ConsumeTag(message); kind == protowire.BytesType {
				content, _ = protowire.ConsumeBytes(message[tagSize:])
			}
			message = message[size:]
			if !yield(number, content) {
				return
			}
		}
	}
}
