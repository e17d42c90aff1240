package server

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
	"github.com/dopplernb/dopplernb/kernel/internal/session"
	"github.com/dopplernb/dopplernb/kernel/internal/spec"
)

// hosted is a kernel as the API knows it: one id, journal and set of clients, across restarts.
type hosted struct {
	id      string
	options session.Options
	journal *journal
	// lastActivity is in microseconds since 1970.
	lastActivity atomic.Int64
	// ended is closed when the kernel is shut down for good.
	ended chan struct{}

	mutex   sync.Mutex
	session *session.Session
}

type kernelModel struct {
	ID             string `json:"id"`
	Name           string `json:"name"`
	LastActivity   string `json:"last_activity"`
	ExecutionState string `json:"execution_state"`
	Connections    int    `json:"connections"`
}

func (k *hosted) model() kernelModel {
	state := "idle"
	if k.current().Busy() {
		state = "busy"
	}
	lastActivity := time.UnixMicro(k.lastActivity.Load()).UTC().Format(protocol.TimeLayout)
	return kernelModel{k.id, spec.Name, lastActivity, state, k.journal.connections()}
}

// current waits out a restart, so that a message sent during one reaches the new session.
func (k *hosted) current() *session.Session {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return k.session
}

// handle passes on a client's message. One that follows a shutdown_request goes to the session after, if there is one.
func (k *hosted) handle(message protocol.Message, from *client) {
	if started := k.current(); started.Ending() {
		k.follow(started)
	}
	k.current().Handle(message, func(reply protocol.Message) { k.journal.add(reply, from) })
}

// follow does what a client asked for, once the session has ended. A failure to restart shows as a kernel that is gone.
func (k *hosted) follow(started *session.Session) { _ = k.replace(started, started.Wait()) }

func (k *hosted) broadcast(message protocol.Message) {
	k.lastActivity.Store(time.Now().UnixMicro())
	k.journal.add(message, nil)
}

// replace ends a session, unless it has been replaced already, and starts the next if asked to.
// If none follows, the kernel has ended.
func (k *hosted) replace(old *session.Session, restart bool) error {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.session != old || k.hasEnded() {
		return nil
	}
	if old != nil {
		old.Close()
	}
	if !restart {
		close(k.ended)
		return nil
	}
	started, err := session.Start(k.options, k.broadcast)
	if err != nil {
		close(k.ended)
		return err
	}
	k.session = started
	k.lastActivity.Store(time.Now().UnixMicro())
	go k.follow(started)
	return nil
}

func (k *hosted) shutDown() {
	for !k.hasEnded() { // a restart may slip in between the two calls
		_ = k.replace(k.current(), false) // only starting can fail
	}
}

func (k *hosted) hasEnded() bool {
	select {
	case <-k.ended:
		return true
	default:
		return false
	}
}

// kernelRequest names a kernel to start, or in a session's body one that runs.
type kernelRequest struct {
	ID   string            `json:"id"`
	Name string            `json:"name"`
	Env  map[string]string `json:"env"`
}

// startKernel needs the server's mutex.
func (s *Server) startKernel(asked kernelRequest) (*hosted, error) {
	switch {
	// nbconvert and papermill never tell the gateway client a name, and its default is python3.
	case !slices.Contains([]string{"", spec.Name, "python3"}, asked.Name):
		return nil, refuse(http.StatusNotFound, "there is no kernel named %q: this server has only %s", asked.Name, spec.Name)
	case s.closed:
		return nil, refuse(http.StatusServiceUnavailable, "the server is shutting down")
	case len(s.kernels) >= s.options.MaxKernels:
		return nil, refuse(http.StatusTooManyRequests, "%d kernels are running, which is the limit: shut one down, or raise --max-kernels", len(s.kernels))
	}
	k := &hosted{id: protocol.NewID(), options: s.options.Kernel, journal: newJournal(), ended: make(chan struct{})}
	k.options.Environment = slices.Clone(k.options.Environment)
	for name, value := range asked.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return nil, refuse(http.StatusBadRequest, "env has a malformed entry, named %q", name)
		}
		k.options.Environment = append(k.options.Environment, name+"="+value)
	}
	if err := k.replace(nil, true); err != nil {
		return nil, err
	}
	s.kernels = append(s.kernels, k)
	return k, nil
}

// lock takes the server's mutex and forgets the kernels that have ended, with their sessions.
func (s *Server) lock() (unlock func()) {
	s.mutex.Lock()
	s.kernels = slices.DeleteFunc(s.kernels, (*hosted).hasEnded)
	s.sessions = slices.DeleteFunc(s.sessions, func(entry *document) bool { return entry.kernel.hasEnded() })
	return s.mutex.Unlock
}

func (s *Server) findKernel(id string) (*hosted, error) {
	defer s.lock()()
	return s.kernelByID(id)
}

// kernelByID needs the server's mutex.
func (s *Server) kernelByID(id string) (*hosted, error) {
	if index := slices.IndexFunc(s.kernels, func(k *hosted) bool { return k.id == id }); index >= 0 {
		return s.kernels[index], nil
	}
	return nil, refuse(http.StatusNotFound, "there is no kernel %s", id)
}

func (s *Server) listKernels(*http.Request) (any, error) {
	defer s.lock()()
	models := []kernelModel{}
	for _, k := range s.kernels {
		models = append(models, k.model())
	}
	return models, nil
}

func (s *Server) createKernel(request *http.Request) (any, error) {
	var asked kernelRequest
	if err := readBody(request, &asked); err != nil {
		return nil, err
	}
	defer s.lock()()
	k, err := s.startKernel(asked)
	if err != nil {
		return nil, err
	}
	return k.model(), nil
}

// onKernel makes a route that acts on the kernel in the path, and answers with its model.
func (s *Server) onKernel(act func(*hosted) error) endpoint {
	return func(request *http.Request) (any, error) {
		k, err := s.findKernel(request.PathValue("id"))
		if err != nil {
			return nil, err
		}
		err = act(k)
		return k.model(), err
	}
}
