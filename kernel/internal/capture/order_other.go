//go:build !linux

package capture

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func newPipe() (ends [2]int, err error) {
	// The lock keeps a process started meanwhile from inheriting the pipe.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := unix.Pipe(ends[:]); err != nil {
		return ends, err
	}
	unix.CloseOnExec(ends[0])
	unix.CloseOnExec(ends[1])
	return ends, nil
}

// arrivals cannot tell which pipe was written to first, so it always names them all.
type arrivals struct{ pipes []int }

func watchArrivals(readers []int) (*arrivals, error) {
	all := &arrivals{}
	for pipe := range readers {
		all.pipes = append(all.pipes, pipe)
	}
	return all, nil
}

func (a *arrivals) ready() []int { return a.pipes }

func (*arrivals) close() {}
