// Package server offers kernels over HTTP and websockets, with the part of
// Jupyter's REST API that gateway clients and VS Code use. Each kernel is a
// session in this process and a worker process of its own.
package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"mime"
	"net"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/dopplernb/dopplernb/kernel/internal/session"
	"github.com/dopplernb/dopplernb/kernel/internal/spec"
)

const maxBodyBytes = 1 << 20

// Options configure a Server.
type Options struct {
	Kernel session.Options
	// Token must come with every request.
	Token      string
	MaxKernels int
	// AllowHosts are the names, besides localhost and IP addresses, by which clients may reach the server.
	AllowHosts []string
	// AllowOrigins are the sites whose pages may use the server.
	AllowOrigins []string
	Log          *log.Logger
}

// Server is an http.Handler that owns kernels.
type Server struct {
	options     Options
	tokenDigest [sha256.Size]byte
	routes      *http.ServeMux

	mutex    sync.Mutex
	kernels  []*hosted
	sessions []*document
	closed   bool
}

// NewToken returns 192 random bits. They are spelled in lower-case hex, which survives
// the gateway client's way of making its websocket address from the HTTP one.
func NewToken() string {
	var secret [24]byte
	rand.Read(secret[:])
	return hex.EncodeToString(secret[:])
}

// New returns a server with no kernels yet.
func New(options Options) (*Server, error) {
	if options.Token == "" || strings.ContainsAny(options.Token, "/?#%&+ \t\r\n") {
		return nil, errors.New("the token must fit in a URL as it is: it cannot be empty, or hold spaces or any of / ? # % & +")
	}
	if options.MaxKernels < 1 {
		return nil, fmt.Errorf("the limit on kernels is %d, and must be at least 1", options.MaxKernels)
	}
	s := &Server{options: options, tokenDigest: sha256.Sum256([]byte(options.Token)), routes: http.NewServeMux()}

	s.route("GET /api", http.StatusOK, func(*http.Request) (any, error) { return map[string]string{"version": session.Version()}, nil })
	s.route("GET /api/kernelspecs", http.StatusOK, func(*http.Request) (any, error) {
		return map[string]any{"default": spec.Name, "kernelspecs": map[string]any{spec.Name: s.specModel()}}, nil
	})
	s.route("GET /api/kernelspecs/"+spec.Name, http.StatusOK, func(*http.Request) (any, error) { return s.specModel(), nil })
	s.routes.HandleFunc("GET /kernelspecs/"+spec.Name+"/{file}", serveLogo)

	s.route("GET /api/kernels", http.StatusOK, s.listKernels)
	s.route("POST /api/kernels", http.StatusCreated, s.createKernel)
	s.route("GET /api/kernels/{id}", http.StatusOK, s.onKernel(func(*hosted) error { return nil }))
	s.route("DELETE /api/kernels/{id}", http.StatusNoContent, s.onKernel(func(k *hosted) error { k.shutDown(); return nil }))
	s.route("POST /api/kernels/{id}/interrupt", http.StatusNoContent, s.onKernel(func(k *hosted) error { k.current().Interrupt(); return nil }))
	s.route("POST /api/kernels/{id}/restart", http.StatusOK, s.onKernel(func(k *hosted) error { return k.replace(k.current(), true) }))
	s.routes.HandleFunc("GET /api/kernels/{id}/channels", s.channels)

	s.route("GET /api/sessions", http.StatusOK, s.listSessions)
	s.route("POST /api/sessions", http.StatusCreated, s.createSession)
	s.route("GET /api/sessions/{id}", http.StatusOK, s.onSession(func(*document, sessionRequest) error { return nil }))
	s.route("PATCH /api/sessions/{id}", http.StatusOK, s.onSession(s.changeSession))
	s.route("DELETE /api/sessions/{id}", http.StatusNoContent, s.onSession(s.deleteSession))

	s.route("/", http.StatusNotFound, func(request *http.Request) (any, error) {
		return nil, refuse(http.StatusNotFound, "this server has no %s %s", request.Method, request.URL.Path)
	})
	return s, nil
}

// Serve answers on the listener until ctx ends, and then shuts every kernel down.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer s.Close()
	web := &http.Server{
		Handler: s, ErrorLog: s.options.Log, MaxHeaderBytes: 64 << 10,
		// A websocket is free of these once it is upgraded.
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
	}
	defer context.AfterFunc(ctx, func() { web.Close() })()
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close shuts every kernel down, and refuses new ones.
func (s *Server) Close() {
	defer s.lock()()
	s.closed = true
	for _, k := range s.kernels {
		k.shutDown()
	}
}

func (s *Server) specModel() any {
	resources := map[string]string{}
	for file := range spec.Logos() {
		resources[strings.TrimSuffix(file, path.Ext(file))] = "/kernelspecs/" + spec.Name + "/" + file
	}
	return map[string]any{"name": spec.Name, "spec": spec.New(s.options.Kernel.Command[0]), "resources": resources}
}

func serveLogo(writer http.ResponseWriter, request *http.Request) {
	file := request.PathValue("file")
	logo, found := spec.Logos()[file]
	if !found {
		writeError(writer, refuse(http.StatusNotFound, "the kernelspec has no file %s", file))
		return
	}
	writer.Header().Set("Content-Type", mime.TypeByExtension(path.Ext(file)))
	_, _ = writer.Write(logo) // a client that has left needs no answer
}

// endpoint returns the JSON body of a successful answer.
type endpoint func(*http.Request) (any, error)

func (s *Server) route(pattern string, status int, answer endpoint) {
	s.routes.HandleFunc(pattern, func(writer http.ResponseWriter, request *http.Request) {
		request.Body = http.MaxBytesReader(writer, request.Body, maxBodyBytes)
		if body, err := answer(request); err != nil {
			writeError(writer, err)
		} else {
			writeJSON(writer, status, body)
		}
	})
}

// readBody leaves into as it is if the body is empty.
func readBody(request *http.Request, into any) error {
	err := json.NewDecoder(request.Body).Decode(into)
	var tooLarge *http.MaxBytesError
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return nil
	case errors.As(err, &tooLarge):
		return refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", tooLarge.Limit)
	default:
		return refuse(http.StatusBadRequest, "the body is not the JSON that this route takes: %v", err)
	}
}

// refusal is an error that is the client's to mend.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func refuse(status int, format string, arguments ...any) error {
	return &refusal{status, fmt.Sprintf(format, arguments...)}
}

func writeError(writer http.ResponseWriter, err error) {
	refused := &refusal{status: http.StatusInternalServerError}
	errors.As(err, &refused)
	writeJSON(writer, refused.status, map[string]string{"message": err.Error(), "reason": http.StatusText(refused.status)})
}

func writeJSON(writer http.ResponseWriter, status int, body any) {
	writer.Header().Set("Content-Type", "application/json")
	writer.WriteHeader(status)
	if status != http.StatusNoContent {
		_ = json.NewEncoder(writer).Encode(body) // a client that has left needs no answer
	}
}
