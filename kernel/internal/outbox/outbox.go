// Package outbox queues what is to be written to one reader, so that a reader
// that stalls never holds up the sender.
package outbox

import "sync"

// Outbox is a queue with a bound on its bytes, emptied by one goroutine.
type Outbox[T any] struct {
	limit int

	mutex  sync.Mutex
	filled sync.Cond
	items  []T
	bytes  int
	closed bool
}

// New returns an empty outbox that holds up to limit bytes, or one item of any size.
func New[T any](limit int) *Outbox[T] {
	box := &Outbox[T]{limit: limit}
	box.filled.L = &box.mutex
	return box
}

// Put adds an item of the given size without waiting. It reports false if the outbox is full or closed.
func (o *Outbox[T]) Put(item T, size int) bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.closed || len(o.items) > 0 && o.bytes+size > o.limit {
		return false
	}
	o.items = append(o.items, item)
	o.bytes += size
	o.filled.Signal()
	return true
}

// Take waits for items and returns all of them, oldest first. It returns none once the outbox is closed and empty.
func (o *Outbox[T]) Take() []T {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for len(o.items) == 0 && !o.closed {
		o.filled.Wait()
	}
	items := o.items
	o.items, o.bytes = nil, 0
	return items
}

// Close refuses further items. Those already queued can still be taken.
func (o *Outbox[T]) Close() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.closed = true
	o.filled.Signal()
}
