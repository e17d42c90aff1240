package server

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

// maxSessions bounds the list, since any number of sessions can share one kernel.
const maxSessions = 1024

// document ties a client's document to a kernel. The path is only a label: the server has no files.
type document struct {
	ID     string `json:"id"`
	Path   string `json:"path"`
	Name   string `json:"name"`
	Type   string `json:"type"`
	kernel *hosted
}

type sessionModel struct {
	document
	Kernel kernelModel `json:"kernel"`
}

type sessionRequest struct {
	Path, Name, Type string
	Kernel           *kernelRequest
}

func (entry *document) model() sessionModel { return sessionModel{*entry, entry.kernel.model()} }

func (s *Server) listSessions(*http.Request) (any, error) {
	defer s.lock()()
	models := []sessionModel{}
	for _, entry := range s.sessions {
		models = append(models, entry.model())
	}
	return models, nil
}

func (s *Server) createSession(request *http.Request) (any, error) {
	var asked sessionRequest
	if err := readBody(request, &asked); err != nil {
		return nil, err
	}
	if asked.Path == "" {
		return nil, refuse(http.StatusBadRequest, "a session needs a path")
	}
	defer s.lock()()
	if index := slices.IndexFunc(s.sessions, func(entry *document) bool { return entry.Path == asked.Path }); index >= 0 {
		return s.sessions[index].model(), nil
	}
	if len(s.sessions) >= maxSessions {
		return nil, refuse(http.StatusTooManyRequests, "there are %d sessions, which is the limit", maxSessions)
	}
	k, err := s.provideKernel(*cmp.Or(asked.Kernel, &kernelRequest{}))
	if err != nil {
		return nil, err
	}
	entry := &document{ID: protocol.NewID(), Path: asked.Path, Name: asked.Name, Type: cmp.Or(asked.Type, "notebook"), kernel: k}
	s.sessions = append(s.sessions, entry)
	return entry.model(), nil
}

func (s *Server) provideKernel(asked kernelRequest) (*hosted, error) {
	if asked.ID != "" {
		return s.kernelByID(asked.ID)
	}
	return s.startKernel(asked)
}

// onSession makes a route that acts on the session in the path, and answers with its model.
func (s *Server) onSession(act func(*document, sessionRequest) error) endpoint {
	return func(request *http.Request) (any, error) {
		var asked sessionRequest
		if err := readBody(request, &asked); err != nil {
			return nil, err
		}
		defer s.lock()()
		id := request.PathValue("id")
		index := slices.IndexFunc(s.sessions, func(entry *document) bool { return entry.ID == id })
		if index < 0 {
			return nil, refuse(http.StatusNotFound, "there is no session %s", id)
		}
		entry := s.sessions[index]
		err := act(entry, asked)
		return entry.model(), err
	}
}

func (s *Server) changeSession(entry *document, asked sessionRequest) error {
	if asked.Kernel != nil {
		k, err := s.provideKernel(*asked.Kernel)
		if err != nil {
			return err
		}
		old := entry.kernel
		entry.kernel = k
		s.release(old)
	}
	entry.Path, entry.Name, entry.Type = cmp.Or(asked.Path, entry.Path), cmp.Or(asked.Name, entry.Name), cmp.Or(asked.Type, entry.Type)
	return nil
}

func (s *Server) deleteSession(entry *document, _ sessionRequest) error {
	s.sessions = slices.DeleteFunc(s.sessions, func(other *document) bool { return other == entry })
	s.release(entry.kernel)
	return nil
}

// release shuts a kernel down unless some session still uses it.
func (s *Server) release(k *hosted) {
	if !slices.ContainsFunc(s.sessions, func(entry *document) bool { return entry.kernel == k }) {
		k.shutDown()
	}
}
