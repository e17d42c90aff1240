// Package protocol is the Jupyter message format, which both transports carry:
// a header, the header of the request it answers, metadata and content, each a
// JSON object.
package protocol

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
)

// Version is the version of the messaging protocol that the kernel speaks.
const Version = "5.4"

// MaxMessageBytes bounds a message from a client, on either transport.
const MaxMessageBytes = 64 << 20

// TimeLayout is the only form of time that every Jupyter client parses.
const TimeLayout = "2006-01-02T15:04:05.000000Z"

// Channel is one of a kernel's streams of messages.
type Channel string

// The channels. Shell requests wait their turn, and control requests do not.
const (
	Shell   Channel = "shell"
	Control Channel = "control"
	Stdin   Channel = "stdin"
	IOPub   Channel = "iopub"
)

// Message is a request, a reply or a broadcast. Its parts stay encoded, so that
// a reply can quote its request's header exactly.
type Message struct {
	Channel Channel
	// ID and Type repeat the header's msg_id and msg_type.
	ID, Type                          string
	Header, Parent, Metadata, Content json.RawMessage
}

// Content is the body of a message that is being built.
type Content = map[string]any

var emptyObject = json.RawMessage("{}")

// New builds a message from the given sender. The parent is the request that
// caused it, or the zero Message. The content must be encodable as JSON.
func New(sender string, channel Channel, messageType string, parent Message, content any) Message {
	message := Message{
		Channel: channel, ID: NewID(), Type: messageType,
		Parent: parent.Header, Metadata: emptyObject, Content: mustEncode(content),
	}
	if message.Parent == nil {
		message.Parent = emptyObject
	}
	message.Header = mustEncode(map[string]string{
		"msg_id": message.ID, "msg_type": messageType, "session": sender, "username": "kernel",
		"date": time.Now().UTC().Format(TimeLayout), "version": Version,
	})
	return message
}

// Parse checks the four parts of a client's message. An absent parent, metadata or content is an empty one.
func Parse(channel Channel, header, parent, metadata, content []byte) (Message, error) {
	message := Message{Channel: channel, Header: header, Parent: parent, Metadata: metadata, Content: content}
	for _, part := range []*json.RawMessage{&message.Header, &message.Parent, &message.Metadata, &message.Content} {
		*part = bytes.TrimSpace(*part)
		if len(*part) == 0 || string(*part) == "null" {
			*part = emptyObject
		}
		if (*part)[0] != '{' || !json.Valid(*part) || !utf8.Valid(*part) {
			return Message{}, errors.New("a part of the message is not a JSON object")
		}
	}
	message.ID, message.Type = identify(message.Header)
	if message.ID == "" || message.Type == "" {
		return Message{}, errors.New("the header lacks msg_id or msg_type")
	}
	return message, nil
}

// ParentID is the id of the request that caused the message, or "".
func (m Message) ParentID() string {
	id, _ := identify(m.Parent)
	return id
}

// Parts lists the encoded parts in the order of every binary framing.
func (m Message) Parts() [][]byte { return [][]byte{m.Header, m.Parent, m.Metadata, m.Content} }

// Size is the length of the encoded parts.
func (m Message) Size() int { return len(m.Header) + len(m.Parent) + len(m.Metadata) + len(m.Content) }

// NewID returns a random UUID.
func NewID() string {
	var id [16]byte
	rand.Read(id[:])
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

func identify(header json.RawMessage) (id, messageType string) {
	var fields struct {
		ID   string `json:"msg_id"`
		Type string `json:"msg_type"`
	}
	if json.Unmarshal(header, &fields) != nil {
		return "", ""
	}
	return fields.ID, fields.Type
}

func mustEncode(value any) json.RawMessage {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("protocol: the kernel built a message that is not JSON: %v", err))
	}
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n"))
}
