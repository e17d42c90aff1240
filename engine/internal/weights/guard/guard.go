package guard

// #include "guard.h"
import "C"

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"
)

var install = sync.OnceFunc(func() { C.guard_install() })

var slots struct {
	sync.Mutex
	taken [C.GUARD_SLOTS]bool
}

// Guard watches one mapping.
type Guard struct{ slot C.int }

// Watch guards a whole mapping until Release, which must come before it is unmapped.
func Watch(mapping []byte) (*Guard, error) {
	install()
	slots.Lock()
	defer slots.Unlock()
	slot := slices.Index(slots.taken[:], false)
	if slot < 0 {
		return nil, fmt.Errorf("%d files are mapped already: close some models", len(slots.taken))
	}
	slots.taken[slot] = true
	C.guard_watch(C.int(slot), C.uintptr_t(uintptr(unsafe.Pointer(&mapping[0]))), C.size_t(len(mapping)))
	return &Guard{C.int(slot)}, nil
}

// Tripped reports whether a read has failed, since when the mapping holds zeros.
func (g *Guard) Tripped() bool { return C.guard_tripped(g.slot) != 0 }

// Release ends the watch.
func (g *Guard) Release() {
	slots.Lock()
	defer slots.Unlock()
	C.guard_release(g.slot)
	slots.taken[g.slot] = false
}
