package kernel

import (
	"context"
	"log"
	"net"

	"github.com/dopplernb/dopplernb/kernel/internal/server"
	"github.com/dopplernb/dopplernb/kernel/internal/session"
)

// ServerOptions configure a Server. All but the two lists are required.
type ServerOptions struct {
	Worker Worker
	// Token must come with every request.
	Token      string
	MaxKernels int
	// AllowHosts are the names, besides localhost and IP addresses, by which clients may reach the server.
	AllowHosts []string
	// AllowOrigins are the sites whose pages may use the server.
	AllowOrigins []string
	Log          *log.Logger
}

// Server offers kernels over HTTP and websockets, with the part of Jupyter's REST API that gateway clients use.
type Server struct{ server *server.Server }

// NewToken returns a random token of 192 bits.
func NewToken() string { return server.NewToken() }

// NewServer checks the options, and returns a server with no kernels yet.
func NewServer(options ServerOptions) (*Server, error) {
	s, err := server.New(server.Options{
		Kernel:       session.Options{Command: options.Worker},
		Token:        options.Token,
		MaxKernels:   options.MaxKernels,
		AllowHosts:   options.AllowHosts,
		AllowOrigins: options.AllowOrigins,
		Log:          options.Log,
	})
	if err != nil {
		return nil, err
	}
	return &Server{s}, nil
}

// Serve answers on the listener until ctx ends, and then shuts every kernel down.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	return s.server.Serve(ctx, listener)
}
