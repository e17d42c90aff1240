package protocol

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"slices"
	"sync"
)

// delimiter separates a ZeroMQ message's routing frames from its signature and parts.
const delimiter = "<IDS|MSG>"

// rememberedSignatures is how far back a repeated message is recognised, at least.
const rememberedSignatures = 1 << 15

// Signer frames messages for ZeroMQ, and refuses frames from anyone without the key.
type Signer struct {
	key  []byte
	hash func() hash.Hash

	mutex         sync.Mutex
	recent, older map[string]bool
}

// NewSigner takes a connection file's signature_scheme and key. An empty key turns signing off, as in Jupyter.
func NewSigner(scheme, key string) (*Signer, error) {
	signer := &Signer{key: []byte(key), recent: map[string]bool{}}
	switch scheme {
	case "hmac-sha256", "":
		signer.hash = sha256.New
	case "hmac-sha512":
		signer.hash = sha512.New
	default:
		return nil, fmt.Errorf("signature scheme %q is not supported: use hmac-sha256 or hmac-sha512", scheme)
	}
	return signer, nil
}

// Encode returns the frames of a message, after the given routing frames.
func (s *Signer) Encode(route [][]byte, message Message) [][]byte {
	parts := message.Parts()
	return slices.Concat(route, [][]byte{[]byte(delimiter), s.sign(parts)}, parts)
}

// Decode checks and parses frames. Binary buffers, which only comms use, are dropped.
func (s *Signer) Decode(channel Channel, frames [][]byte) (route [][]byte, message Message, err error) {
	start := slices.IndexFunc(frames, func(frame []byte) bool { return string(frame) == delimiter })
	if start < 0 || len(frames) < start+6 {
		return nil, Message{}, errors.New("the frames are not a Jupyter message")
	}
	signature, parts := frames[start+1], frames[start+2:start+6]
	if len(s.key) > 0 {
		if !hmac.Equal(signature, s.sign(parts)) {
			return nil, Message{}, errors.New("the signature is wrong")
		}
		if !s.firstUse(string(signature)) {
			return nil, Message{}, errors.New("the message was already received")
		}
	}
	message, err = Parse(channel, parts[0], parts[1], parts[2], parts[3])
	return frames[:start], message, err
}

func (s *Signer) sign(parts [][]byte) []byte {
	if len(s.key) == 0 {
		return nil
	}
	digest := hmac.New(s.hash, s.key)
	for _, part := range parts {
		digest.Write(part)
	}
	return hex.AppendEncode(nil, digest.Sum(nil))
}

// firstUse stops someone who overheard a signed request from having it run again.
func (s *Signer) firstUse(signature string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.recent[signature] || s.older[signature] {
		return false
	}
	if len(s.recent) == rememberedSignatures {
		s.older, s.recent = s.recent, map[string]bool{}
	}
	s.recent[signature] = true
	return true
}
