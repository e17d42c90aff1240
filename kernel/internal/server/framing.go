package server

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

// binaryProtocol is the websocket subprotocol of the binary framing. Without it messages are JSON text.
const binaryProtocol = "v1.kernel.websocket.jupyter.org"

var errBadOffsets = errors.New("the frame's table of offsets does not fit it")

// envelope is a message in the JSON framing. Gateway clients need the id and type outside the header too.
type envelope struct {
	Channel  protocol.Channel `json:"channel"`
	ID       string           `json:"msg_id"`
	Type     string           `json:"msg_type"`
	Header   json.RawMessage  `json:"header"`
	Parent   json.RawMessage  `json:"parent_header"`
	Metadata json.RawMessage  `json:"metadata"`
	Content  json.RawMessage  `json:"content"`
	Buffers  json.RawMessage  `json:"buffers"`
}

func encodeText(m protocol.Message) ([]byte, error) {
	return json.Marshal(envelope{m.Channel, m.ID, m.Type, m.Header, m.Parent, m.Metadata, m.Content, json.RawMessage("[]")})
}

func decodeText(frame []byte) (protocol.Message, error) {
	var e envelope
	if json.Unmarshal(frame, &e) != nil {
		return protocol.Message{}, errors.New("the frame is not a JSON message")
	}
	return route(protocol.Parse(e.Channel, e.Header, e.Parent, e.Metadata, e.Content))
}

// decodeBuffered reads the JSON framing's form for a message with buffers: a
// big-endian uint32 count, that many offsets, the JSON, and the buffers, which are dropped.
func decodeBuffered(frame []byte) (protocol.Message, error) {
	parts, err := cutParts(frame, 4, func(word []byte) uint64 { return uint64(binary.BigEndian.Uint32(word)) })
	if err != nil {
		return protocol.Message{}, err
	}
	return decodeText(parts[0])
}

// encodeBinary writes a little-endian uint64 count, that many offsets of which the last is the end, and the parts.
func encodeBinary(m protocol.Message) []byte {
	parts := append([][]byte{[]byte(m.Channel)}, m.Parts()...)
	offset := 8 * (len(parts) + 2)
	frame := binary.LittleEndian.AppendUint64(make([]byte, 0, offset+len(m.Channel)+m.Size()), uint64(len(parts)+1))
	for _, part := range parts {
		frame = binary.LittleEndian.AppendUint64(frame, uint64(offset))
		offset += len(part)
	}
	frame = binary.LittleEndian.AppendUint64(frame, uint64(offset))
	for _, part := range parts {
		frame = append(frame, part...)
	}
	return frame
}

func decodeBinary(frame []byte) (protocol.Message, error) {
	parts, err := cutParts(frame, 8, binary.LittleEndian.Uint64)
	if err != nil {
		return protocol.Message{}, err
	}
	if len(parts) < 5 {
		return protocol.Message{}, fmt.Errorf("the frame has %d parts, and a message has 5", len(parts))
	}
	return route(protocol.Parse(protocol.Channel(parts[0]), parts[1], parts[2], parts[3], parts[4]))
}

// cutParts splits a frame that begins with a count and that many offsets. It returns at least one part.
func cutParts(frame []byte, wordBytes int, word func([]byte) uint64) ([][]byte, error) {
	const maxParts = 1024
	if len(frame) < wordBytes {
		return nil, errBadOffsets
	}
	count := word(frame)
	if count == 0 || count > maxParts || int(count+1)*wordBytes > len(frame) {
		return nil, errBadOffsets
	}
	parts := make([][]byte, count)
	end := uint64(len(frame))
	for index := len(parts) - 1; index >= 0; index-- {
		start := word(frame[(index+1)*wordBytes:])
		if start > end || start < (count+1)*uint64(wordBytes) {
			return nil, errBadOffsets
		}
		parts[index], end = frame[start:end], start
	}
	return parts, nil
}

// route settles the channel of a parsed message. nbconvert's gateway client names none.
func route(m protocol.Message, err error) (protocol.Message, error) {
	switch {
	case err != nil:
		return protocol.Message{}, err
	case m.Channel == protocol.Shell || m.Channel == protocol.Control || m.Channel == protocol.Stdin:
	case m.Channel != "":
		return protocol.Message{}, errors.New("the channel is not shell, control or stdin")
	case m.Type == "input_reply":
		m.Channel = protocol.Stdin
	case m.Type == "interrupt_request" || m.Type == "shutdown_request":
		m.Channel = protocol.Control
	default:
		m.Channel = protocol.Shell
	}
	return m, nil
}
