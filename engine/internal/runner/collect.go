package runner

import (
	"runtime"
	"sync"
	"weak"
)

// watch is device memory that belongs to a Go value.
type watch struct {
	alive   func() bool
	release func()
}

var watches sync.Map // *watch → nil

// Watch calls release, once, when owner has become garbage, unless stop is called first. release must not refer to owner.
func Watch[T any](owner *T, release func()) (stop func()) {
	pointer := weak.Make(owner)
	w := &watch{alive: func() bool { return pointer.Value() != nil }, release: sync.OnceFunc(release)}
	watches.Store(w, nil)
	cleanup := runtime.AddCleanup(owner, (*watch).end, w)
	return func() {
		cleanup.Stop()
		watches.Delete(w)
	}
}

func (w *watch) end() {
	w.release()
	watches.Delete(w)
}

// Collect frees what dropped models hold, and what ended studies have left, and returns when it has. Go's collector
// cannot see a device fill up, and runs cleanups in its own time, so this comes before any large allocation.
func Collect() {
	closeSpares()
	var all []*watch
	for key := range watches.Range {
		if w, ok := key.(*watch); ok {
			all = append(all, w)
		}
	}
	if len(all) < 2 { // the one watch is the caller's own
		return
	}
	runtime.GC()
	for _, w := range all {
		if !w.alive() {
			w.end()
		}
	}
}
