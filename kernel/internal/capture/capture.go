// Package capture reads a child process's output pipes in the order in which
// they were written to.
//
// Separate pipes usually lose that order. On Linux each pipe here holds a single
// write, so a second write waits for the first to be read, and epoll lists pipes
// in the order they became ready: together that is the order of the writes.
// Elsewhere the order is exact within a pipe and between calls of Sync.
package capture

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Pipes is a set of pipes that one goroutine reads.
type Pipes struct {
	// Writers are for the child. The caller closes them once the child has started.
	Writers []*os.File

	deliver func(pipe int, data []byte)
	readers []int
	wake    [2]*os.File // closing the second ends the reading goroutine
	stopped chan struct{}

	mutex  sync.Mutex
	order  *arrivals
	buffer []byte
}

// Open makes count pipes. deliver gets each piece read, one call at a time, and must not keep the data.
func Open(count int, deliver func(pipe int, data []byte)) (*Pipes, error) {
	pipes := &Pipes{deliver: deliver, stopped: make(chan struct{}), buffer: make([]byte, 64<<10)}
	if err := pipes.open(count); err != nil {
		pipes.release()
		return nil, fmt.Errorf("making output pipes: %w", err)
	}
	go pipes.read()
	return pipes, nil
}

func (p *Pipes) open(count int) (err error) {
	for range count {
		ends, err := newPipe()
		if err != nil {
			return err
		}
		p.readers = append(p.readers, ends[0])
		p.Writers = append(p.Writers, os.NewFile(uintptr(ends[1]), "output"))
		if err := unix.SetNonblock(ends[0], true); err != nil {
			return err
		}
	}
	if p.wake[0], p.wake[1], err = os.Pipe(); err != nil {
		return err
	}
	p.order, err = watchArrivals(p.readers)
	return err
}

// Sync returns once everything written before the call has been delivered.
func (p *Pipes) Sync() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.order == nil {
		return
	}
	// The buffer is as large as a pipe, so one read of each is enough, and a flood cannot keep Sync here.
	for _, pipe := range p.order.ready() {
		if count, _ := unix.Read(p.readers[pipe], p.buffer); count > 0 {
			p.deliver(pipe, p.buffer[:count])
		}
	}
}

// Close delivers what is left and closes the pipes, even if some process still holds them.
func (p *Pipes) Close() {
	p.wake[1].Close()
	<-p.stopped
	p.Sync()
	p.release()
}

func (p *Pipes) read() {
	defer close(p.stopped)
	watched := []unix.PollFd{{Fd: int32(p.wake[0].Fd()), Events: unix.POLLIN}}
	for _, reader := range p.readers {
		watched = append(watched, unix.PollFd{Fd: int32(reader), Events: unix.POLLIN})
	}
	for {
		_, err := unix.Poll(watched, -1)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || watched[0].Revents != 0 {
			return
		}
		p.Sync()
		for index := range watched {
			if watched[index].Revents&unix.POLLHUP != 0 {
				watched[index].Fd = -1 // or poll would report the closed pipe for ever
			}
		}
	}
}

func (p *Pipes) release() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.order != nil {
		p.order.close()
		p.order = nil
	}
	for _, reader := range p.readers {
		unix.Close(reader)
	}
	for _, file := range append(p.wake[:], p.Writers...) {
		file.Close()
	}
}
