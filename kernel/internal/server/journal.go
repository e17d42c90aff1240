package server

import (
	"slices"
	"sync"

	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

const (
	// journalBytes bounds what a kernel keeps for clients that are slow or away. The oldest messages go first.
	journalBytes = 128 << 20
	// maxAbsent is how many departed clients are remembered.
	maxAbsent = 32
)

// journal holds a kernel's messages until every client has confirmed them. Each
// websocket reads it at its own pace, and one that comes back goes on from what it confirmed.
type journal struct {
	mutex   sync.Mutex
	entries []entry
	// first numbers entries[0], counting from the kernel's start.
	first   uint64
	bytes   int
	clients []*client
	readers []*reader
	// grown is closed and replaced when an entry is added.
	grown chan struct{}
}

type entry struct {
	protocol.Message
	// to is nil for a broadcast.
	to *client
}

// client is a front end, which keeps its session id from one websocket to the next.
type client struct {
	sessionID string
	// confirmed numbers the first entry that it is not known to have received.
	confirmed uint64
}

// reader is one websocket's place in the journal. A client can have several at once.
type reader struct {
	*client
	// position numbers the first entry that it has not read.
	position uint64
}

func newJournal() *journal { return &journal{grown: make(chan struct{})} }

func (j *journal) add(message protocol.Message, to *client) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.entries = append(j.entries, entry{message, to})
	j.bytes += message.Size()
	j.trim()
	close(j.grown)
	j.grown = make(chan struct{})
}

// join adds a reader, which starts after what its client has confirmed, or for a new client at the end.
func (j *journal) join(sessionID string) *reader {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	index := slices.IndexFunc(j.clients, func(c *client) bool { return c.sessionID == sessionID })
	if index < 0 || sessionID == "" {
		index, j.clients = len(j.clients), append(j.clients, &client{sessionID: sessionID, confirmed: j.end()})
	}
	joined := &reader{j.clients[index], j.clients[index].confirmed}
	j.readers = append(j.readers, joined)
	return joined
}

func (j *journal) leave(left *reader) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.readers = slices.DeleteFunc(j.readers, func(r *reader) bool { return r == left })
	j.clients = slices.DeleteFunc(j.clients, func(c *client) bool { return c == left.client })
	if left.sessionID != "" { // without one it can never be recognised
		j.clients = append(j.clients, left.client)
	}
	absent := 0
	for index, c := range slices.Backward(j.clients) {
		if !slices.ContainsFunc(j.readers, func(r *reader) bool { return r.client == c }) {
			if absent++; absent > maxAbsent {
				j.clients = slices.Delete(j.clients, index, index+1)
				break
			}
		}
	}
	j.trim()
}

// read returns a reader's next messages and its position after them. If there are none, grown says when to try again.
func (j *journal) read(r *reader) (messages []protocol.Message, position uint64, grown <-chan struct{}) {
	const batchBytes = 1 << 20 // so that a stalled connection holds little of what the journal has dropped
	j.mutex.Lock()
	defer j.mutex.Unlock()
	size := 0
	for r.position = max(r.position, j.first); r.position < j.end() && size < batchBytes; r.position++ {
		if e := j.entries[r.position-j.first]; e.to == nil || e.to == r.client {
			messages = append(messages, e.Message)
			size += e.Size()
		}
	}
	return messages, r.position, j.grown
}

// confirm notes that a reader's client has everything before position.
func (j *journal) confirm(r *reader, position uint64) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	r.confirmed = max(r.confirmed, min(position, r.position))
	j.trim()
}

func (j *journal) connections() int {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return len(j.readers)
}

func (j *journal) end() uint64 { return j.first + uint64(len(j.entries)) }

func (j *journal) trim() {
	needed := j.end()
	for _, c := range j.clients {
		needed = min(needed, c.confirmed)
	}
	for _, r := range j.readers {
		needed = min(needed, r.position)
	}
	for j.first < needed || j.bytes > journalBytes && len(j.entries) > 1 {
		j.bytes -= j.entries[0].Size()
		j.entries[0] = entry{}
		j.entries, j.first = j.entries[1:], j.first+1
	}
}
