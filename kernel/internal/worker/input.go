package worker

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/dopplernb/dopplernb/kernel/internal/link"
)

var errNoInput = errors.New("the cell asked for input, but this client cannot prompt for it")

// Input opens a prompt in the running cell.
func (w *worker) Input(prompt string, password bool) (string, error) {
	w.mutex.Lock()
	running := w.running
	w.mutex.Unlock()
	if running == nil || !running.AllowInput {
		return "", errNoInput
	}
	select {
	case w.asking <- struct{}{}:
		defer func() { <-w.asking }()
	case <-running.finished:
		return "", context.Canceled
	}
	select {
	case <-w.answers: // it came too late for an earlier prompt
	default:
	}
	if err := w.send(link.Event{Kind: link.Prompt, Prompt: prompt, Password: password}); err != nil {
		return "", err
	}
	select {
	case line := <-w.answers:
		return line, nil
	case <-running.context.Done():
	case <-running.finished:
	}
	return "", context.Canceled
}

// promptForReads opens a prompt whenever the cell waits to read os.Stdin.
func (w *worker) promptForReads(stdin *standardInput, running *job) {
	for stdin.awaitReader(running.finished) {
		line, err := w.Input("", false)
		if errors.Is(err, errNoInput) {
			running.stop(err)
		}
		if err != nil {
			return
		}
		if _, err := stdin.writer.WriteString(line + "\n"); err != nil {
			return
		}
	}
}

// standardInput is the pipe behind os.Stdin.
type standardInput struct {
	reader, writer *os.File
	// original is descriptor 0, which stays /dev/null for the programs that cells start. Unreferenced, it would be closed.
	original *os.File
}

func replaceStandardInput(original *os.File) (*standardInput, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	input := &standardInput{reader: reader, writer: writer, original: original}
	os.Stdin = reader
	return input, nil
}

// A read of nothing returns at once, unless it has to queue behind another read
// of the same file. So one that is still pending after probeTicks shows a reader.
const (
	probeInterval = 25 * time.Millisecond
	probeTicks    = 3
)

// awaitReader returns true when some goroutine is waiting to read, or false when finished closes.
func (s *standardInput) awaitReader(finished <-chan struct{}) bool {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	var probe chan struct{}
	for pending := 0; pending < probeTicks; {
		select {
		case <-finished:
			return false
		case <-probe:
			probe, pending = nil, 0
		case <-ticker.C:
			if probe == nil {
				probe = s.startProbe()
			} else if len(probe) == 0 {
				pending++
			}
		}
	}
	return true
}

func (s *standardInput) startProbe() chan struct{} {
	started, returned := make(chan struct{}), make(chan struct{}, 1)
	go func() {
		close(started)
		_, _ = s.reader.Read(nil) // only the time it takes matters
		returned <- struct{}{}
	}()
	<-started
	return returned
}

// abort fails the reads and writes that wait, and all others until reset.
func (s *standardInput) abort() { s.setDeadline(time.Now()) }

// reset drops what the last cell left unread.
func (s *standardInput) reset() {
	s.setDeadline(time.Time{})
	connection, err := s.reader.SyscallConn()
	if err != nil {
		return
	}
	// Unlike Read, Control does not queue behind a goroutine that is still reading. It fails only if a cell closed os.Stdin.
	_ = connection.Control(func(descriptor uintptr) {
		if syscall.SetNonblock(int(descriptor), true) != nil {
			return
		}
		var unread [4096]byte
		for count := 1; count > 0; {
			count, _ = syscall.Read(int(descriptor), unread[:])
		}
	})
}

func (s *standardInput) setDeadline(deadline time.Time) {
	// These fail only if a cell closed os.Stdin, and then nothing waits on it.
	_ = s.reader.SetDeadline(deadline)
	_ = s.writer.SetDeadline(deadline)
}
