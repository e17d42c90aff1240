package capture

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// newPipe returns a pipe with room for one page, in packet mode so that two writes never share it.
// Sandboxes that refuse either get an ordinary pipe, and with it only the order that other systems have.
func newPipe() (ends [2]int, err error) {
	if unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_DIRECT) != nil {
		err = unix.Pipe2(ends[:], unix.O_CLOEXEC)
		return ends, err
	}
	_, _ = unix.FcntlInt(uintptr(ends[1]), unix.F_SETPIPE_SZ, os.Getpagesize())
	return ends, nil
}

// arrivals knows in which order pipes became readable.
type arrivals struct {
	epoll  int
	events []unix.EpollEvent
}

func watchArrivals(readers []int) (*arrivals, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	for pipe, reader := range readers {
		// Edge triggering takes a pipe off the ready list once reported, so its next write joins the back.
		event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(pipe)}
		if err := unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, reader, &event); err != nil {
			unix.Close(epoll)
			return nil, err
		}
	}
	return &arrivals{epoll: epoll, events: make([]unix.EpollEvent, len(readers))}, nil
}

// ready lists the pipes written to since the last call, earliest first.
func (a *arrivals) ready() []int {
	count, err := unix.EpollWait(a.epoll, a.events, 0)
	for errors.Is(err, unix.EINTR) {
		count, err = unix.EpollWait(a.epoll, a.events, 0)
	}
	var pipes []int
	for _, event := range a.events[:max(count, 0)] {
		pipes = append(pipes, int(event.Fd))
	}
	return pipes
}

func (a *arrivals) close() { unix.Close(a.epoll) }
