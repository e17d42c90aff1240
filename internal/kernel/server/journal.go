package server

import (
	"slices"
	"sync"

	"github.com/dopplernb/dopplernb/internal/kernel/protocol"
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
	sessionID   string
	connections int
	// confirmed numbers the first entry that it is not known to have received.
	confirmed uint64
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

// join returns the client with a session id, and where its new connection starts reading.
func (j *journal) join(sessionID string) (joined *client, position uint64) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if index := slices.IndexFunc(j.clients, func(c *client) bool { return c.sessionID == sessionID }); index >= 0 && sessionID != "" {
		joined = j.clients[index]
	} else {
		joined = &client{sessionID: sessionID, confirmed: j.end()}
		j.clients = append(j.clients, joined)
	}
	joined.connections++
	return joined, joined.confirmed
}

func (j *journal) leave(left *client) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	left.connections--
	j.clients = slices.DeleteFunc(j.clients, func(c *client) bool { return c == left })
	if left.sessionID != "" { // without one it can never be recognised
		j.clients = append(j.clients, left)
	}
	absent := 0
	for index, c := range slices.Backward(j.clients) {
		if c.connections == 0 {
			if absent++; absent > maxAbsent {
				j.clients = slices.Delete(j.clients, index, index+1)
				break
			}
		}
	}
	j.trim()
}

// read returns some of a client's messages from position on, the position after them,
// and a channel that is closed when there may be more.
func (j *journal) read(reader *client, position uint64) (messages []protocol.Message, next uint64, more <-chan struct{}) {
	const batchBytes = 1 << 20 // so that a stalled connection holds little of what the journal has dropped
	j.mutex.Lock()
	defer j.mutex.Unlock()
	size := 0
	for next = max(position, j.first); next < j.end() && size < batchBytes; next++ {
		if e := j.entries[next-j.first]; e.to == nil || e.to == reader {
			messages = append(messages, e.Message)
			size += e.Size()
		}
	}
	if next < j.end() {
		ready := make(chan struct{})
		close(ready)
		return messages, next, ready
	}
	return messages, next, j.grown
}

// confirm notes that a client has everything before position.
func (j *journal) confirm(reader *client, position uint64) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	reader.confirmed = max(reader.confirmed, min(position, j.end()))
	j.trim()
}

func (j *journal) connections() int {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	count := 0
	for _, c := range j.clients {
		count += c.connections
	}
	return count
}

func (j *journal) end() uint64 { return j.first + uint64(len(j.entries)) }

func (j *journal) trim() {
	needed := j.end()
	for _, c := range j.clients {
		needed = min(needed, c.confirmed)
	}
	for j.first < needed || j.bytes > journalBytes && len(j.entries) > 1 {
		j.bytes -= j.entries[0].Size()
		j.entries[0] = entry{}
		j.entries, j.first = j.entries[1:], j.first+1
	}
}
