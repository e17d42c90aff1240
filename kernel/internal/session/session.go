// Package session answers Jupyter's messages, whichever transport brings them.
//
// A Session is the supervisor: it keeps the queue, the history and the output
// pipes, and has a worker process run the cells. A crash therefore costs the
// variables and never the session.
package session

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/dopplernb/dopplernb/kernel/internal/link"
	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

// queueLength is how many shell requests can wait before Handle does.
const queueLength = 4096

// Options say how a session starts its workers.
type Options struct {
	// Command is a program that calls worker.Main, and its arguments.
	Command []string
	// Directory is where cells start. Empty means the current one.
	Directory string
	// Environment holds NAME=value entries on top of this process's own.
	Environment []string
	// Grace is how long a stopped cell may take to end before its worker is killed. Zero means three seconds.
	Grace time.Duration
}

// Sender delivers a message to one client or to all. It must not wait for them.
type Sender func(protocol.Message)

// request is a client's message and the way back to that client.
type request struct {
	protocol.Message
	respond Sender
}

// Session is one kernel, from its start to its shutdown.
type Session struct {
	options   Options
	id        string
	broadcast Sender
	output    *output
	queue     chan request
	history   history

	life  context.Context
	end   context.CancelCauseFunc
	ended chan struct{}
	// farewell is held while a shutdown request is answered.
	farewell sync.Mutex

	// Only the goroutine that serves the queue uses these.
	surroundings link.Surroundings
	doomed       int           // how many queued requests were sent before a cell's failure was known
	unreported   *link.Failure // the death of a worker between cells

	mutex   sync.Mutex
	worker  *process
	current *turn
}

// turn is the shell request being served.
type turn struct {
	request
	// stop ends when the user asks for that, or the session ends.
	stop   context.Context
	cancel context.CancelFunc
	// prompt is the id of the input request that awaits its reply.
	prompt string
}

var errRestart = errors.New("the kernel is restarting")

// Start begins a session that publishes through broadcast.
func Start(options Options, broadcast Sender) (*Session, error) {
	if options.Grace == 0 {
		options.Grace = 3 * time.Second
	}
	s := &Session{
		options: options, id: protocol.NewID(), broadcast: broadcast,
		queue: make(chan request, queueLength), ended: make(chan struct{}),
		surroundings: link.Surroundings{Directory: options.Directory, Environment: append(os.Environ(), options.Environment...)},
	}
	s.output = newOutput(s.publish)
	if _, err := s.liveWorker(); err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.publish("status", protocol.Message{}, protocol.Content{"execution_state": "starting"})
	go s.serve()
	return s, nil
}

// Handle takes a client's message. Replies and input requests go to respond.
func (s *Session) Handle(message protocol.Message, respond Sender) {
	switch message.Channel {
	case protocol.Shell:
		select {
		case s.queue <- request{message, respond}:
		case <-s.life.Done():
		}
	case protocol.Control:
		s.answer(request{message, respond}, s.control)
	case protocol.Stdin:
		s.acceptInput(message)
	}
}

// Interrupt stops the running cell or, when there is none, what earlier cells left running.
func (s *Session) Interrupt() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.current != nil {
		s.current.cancel()
	} else {
		s.worker.send(link.Request{Kind: link.StopBackground})
	}
}

// Busy reports whether a shell request is being served.
func (s *Session) Busy() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.current != nil
}

// Ending reports whether the session has been told to end.
func (s *Session) Ending() bool { return s.life.Err() != nil }

// Close ends the session, and returns when its processes have ended.
func (s *Session) Close() {
	s.end(nil)
	s.Wait()
}

// Wait returns when the session has ended, and reports whether a client asked for a restart.
func (s *Session) Wait() (restart bool) {
	<-s.ended
	s.farewell.Lock()
	defer s.farewell.Unlock()
	return errors.Is(context.Cause(s.life), errRestart)
}

func (s *Session) serve() {
	defer close(s.ended)
	for s.life.Err() == nil {
		select {
		case next := <-s.queue:
			s.takeTurn(next)
		case <-s.life.Done():
		}
	}
	s.worker.kill()
	s.output.end()
	for len(s.queue) > 0 { // other clients still wait for these
		s.answer(<-s.queue, func(request) (protocol.Content, error) { return aborted(), nil })
	}
}

func (s *Session) takeTurn(next request) {
	current := &turn{request: next}
	current.stop, current.cancel = context.WithCancel(s.life)
	defer current.cancel()
	s.setTurn(current)
	s.answer(next, func(request) (protocol.Content, error) {
		defer s.setTurn(nil) // before the reply, so that whoever has that finds the session free
		return s.shell(current)
	})
}

func (s *Session) setTurn(current *turn) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.current = current
}

// answer sends a handler's reply between the busy and idle that clients wait for, whatever the outcome.
func (s *Session) answer(asked request, handler func(request) (protocol.Content, error)) {
	s.publish("status", asked.Message, protocol.Content{"execution_state": "busy"})
	reply, err := handler(asked)
	if err != nil {
		reply = errorReply(newFailure("BadRequest", asked.Type+": "+err.Error()))
	}
	if asked.Type == "shutdown_request" && err == nil {
		// The session is over before the client hears of it, but Wait returns only after.
		s.farewell.Lock()
		defer s.farewell.Unlock()
		if reply["restart"] == true {
			s.end(errRestart)
		}
		s.end(nil)
	}
	if name, isRequest := strings.CutSuffix(asked.Type, "_request"); isRequest {
		if reply["status"] == nil {
			reply["status"] = "ok"
		}
		asked.respond(protocol.New(s.id, asked.Channel, name+"_reply", asked.Message, reply))
	}
	s.publish("status", asked.Message, protocol.Content{"execution_state": "idle"})
}

func (s *Session) shell(current *turn) (protocol.Content, error) {
	doomed := s.doomed > 0
	s.doomed = max(0, s.doomed-1)
	switch current.Type {
	case "execute_request":
		if doomed {
			return aborted(), nil
		}
		return s.execute(current)
	case "complete_request":
		return s.query(current, link.Complete)
	case "inspect_request":
		return s.query(current, link.Inspect)
	case "is_complete_request":
		return s.query(current, link.IsComplete)
	case "history_request":
		return s.history.find(current.Content)
	case "comm_info_request":
		return protocol.Content{"comms": protocol.Content{}}, nil
	case "comm_open": // the kernel has no comm targets, and the protocol asks it to say so
		var comm struct {
			ID string `json:"comm_id"`
		}
		err := json.Unmarshal(current.Content, &comm)
		s.publish("comm_close", current.Message, protocol.Content{"comm_id": comm.ID, "data": protocol.Content{}})
		return protocol.Content{}, err
	case "interrupt_request":
		return nil, errors.New("it belongs on the control channel")
	}
	return s.control(current.request)
}

func (s *Session) control(asked request) (protocol.Content, error) {
	switch asked.Type {
	case "kernel_info_request":
		return protocol.Content{
			"protocol_version": protocol.Version, "implementation": "dopplernb", "implementation_version": Version(),
			"language_info": LanguageInfo(), "debugger": false,
			"banner":     "dopplernb " + Version() + ": Go notebooks with a model inside. %help lists the commands.",
			"help_links": []protocol.Content{{"text": "Go standard library", "url": "https://pkg.go.dev/std"}},
		}, nil
	case "interrupt_request":
		s.Interrupt()
		return protocol.Content{}, nil
	case "shutdown_request":
		var shutdown struct{ Restart bool }
		err := json.Unmarshal(asked.Content, &shutdown)
		return protocol.Content{"restart": shutdown.Restart}, err
	}
	return nil, errors.New("the kernel does not support it on the " + string(asked.Channel) + " channel")
}

func (s *Session) publish(messageType string, parent protocol.Message, content any) {
	s.broadcast(protocol.New(s.id, protocol.IOPub, messageType, parent, content))
}

func aborted() protocol.Content { return protocol.Content{"status": "aborted"} }

func errorReply(failure *link.Failure) protocol.Content {
	return protocol.Content{"status": "error", "ename": failure.Name, "evalue": failure.Message, "traceback": failure.Traceback}
}

// LanguageInfo tells clients how to highlight and export cells.
func LanguageInfo() map[string]any {
	return map[string]any{
		"name": "go", "version": strings.TrimPrefix(runtime.Version(), "go"), "mimetype": "text/x-go",
		"file_extension": ".go", "codemirror_mode": "go", "pygments_lexer": "go",
	}
}

// Version is the version that the Go toolchain stamped on this binary.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
