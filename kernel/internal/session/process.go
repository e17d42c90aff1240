package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"syscall"

	"github.com/dopplernb/dopplernb/kernel/internal/capture"
	"github.com/dopplernb/dopplernb/kernel/internal/link"
	"github.com/dopplernb/dopplernb/kernel/internal/outbox"
)

// The pipes that a worker prints to. The Go runtime copies its last words to the third.
const (
	stdoutPipe = iota
	stderrPipe
	crashPipe
	pipeCount
)

// process is one life of the worker.
type process struct {
	command  *exec.Cmd
	pipes    *capture.Pipes
	requests *outbox.Outbox[link.Request]
	// done carries the event that ends each call.
	done chan link.Event
	// exited is closed when the process has ended and all its output is delivered.
	exited chan struct{}
	// witness may be read once exited is closed.
	witness witness
	// retired means that the session knows of the process's end, and of its cause.
	retired bool
}

// startProcess starts a worker whose printing goes to out, and whose other output goes to handle.
func startProcess(
	arguments []string, around link.Surroundings, out *output, handle func(link.Event) error,
) (*process, error) {
	p := &process{
		requests: outbox.New[link.Request](math.MaxInt),
		done:     make(chan link.Event, 1),
		exited:   make(chan struct{}),
	}
	var err error
	if p.pipes, err = capture.Open(pipeCount, func(pipe int, data []byte) { p.printed(out, pipe, data) }); err != nil {
		return nil, err
	}
	requestsReader, requestsWriter, requestsErr := os.Pipe()
	eventsReader, eventsWriter, eventsErr := os.Pipe()

	p.command = exec.Command(arguments[0], arguments[1:]...)
	p.command.Env = around.Environment
	if _, err := os.Stat(around.Directory); err == nil { // a cell may have removed it
		p.command.Dir = around.Directory
	}
	p.command.Stdout, p.command.Stderr = p.pipes.Writers[stdoutPipe], p.pipes.Writers[stderrPipe]
	p.command.ExtraFiles = []*os.File{requestsReader, eventsWriter, p.pipes.Writers[crashPipe]}
	// In a session of its own the worker is out of reach of the terminal's ^C, and can be ended with all that it started.
	p.command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err = errors.Join(requestsErr, eventsErr); err == nil {
		err = p.command.Start()
	}
	for _, file := range append([]*os.File{requestsReader, eventsWriter}, p.pipes.Writers...) {
		file.Close()
	}
	if err != nil {
		requestsWriter.Close()
		eventsReader.Close()
		p.pipes.Close()
		return nil, fmt.Errorf("starting the worker process: %w", err)
	}
	go p.write(requestsWriter)
	go p.read(eventsReader, handle)
	return p, nil
}

func (p *process) printed(out *output, pipe int, data []byte) {
	switch {
	case pipe == stdoutPipe:
		out.print("stdout", data)
	case pipe == crashPipe:
		if !p.witness.crashing() {
			out.retract("stderr", data) // the runtime wrote this to standard error just before
		}
		p.witness.report = append(p.witness.report, data...)
	case !p.witness.crashing():
		p.witness.stderr.add(data)
		out.print("stderr", data)
	}
}

// send never waits, even for a worker that has stopped reading.
func (p *process) send(request link.Request) { p.requests.Put(request, len(request.Text)) }

func (p *process) write(pipe *os.File) {
	defer pipe.Close()
	encoder := json.NewEncoder(pipe)
	for requests := p.requests.Take(); len(requests) > 0; requests = p.requests.Take() {
		for _, request := range requests {
			if encoder.Encode(request) != nil {
				return
			}
		}
	}
}

// read passes events on until the worker ends, and then clears up after it.
func (p *process) read(pipe *os.File, handle func(link.Event) error) {
	decoder := json.NewDecoder(pipe)
	for {
		var event link.Event
		if decoder.Decode(&event) != nil {
			break
		}
		p.pipes.Sync()
		if event.Kind == link.Done {
			p.done <- event
			continue
		}
		proceed := link.Request{Kind: link.Proceed}
		if err := handle(event); err != nil {
			proceed.Text = err.Error()
		}
		p.send(proceed)
	}
	pipe.Close()
	p.signal()
	_ = p.command.Wait() // ProcessState tells more than the error
	p.requests.Close()
	p.pipes.Close()
	close(p.exited)
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// kill ends the worker and whatever it started, and waits for that.
func (p *process) kill() {
	if p.alive() {
		p.signal()
	}
	<-p.exited
}

func (p *process) signal() {
	_ = syscall.Kill(-p.command.Process.Pid, syscall.SIGKILL) // it fails only if all have ended
}
