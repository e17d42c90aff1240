// Package zmq serves one kernel session over the five ZeroMQ sockets that a
// Jupyter connection file describes.
package zmq

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"sync"

	"github.com/go-zeromq/zmq4"

	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
	"github.com/dopplernb/dopplernb/kernel/internal/session"
)

// Connection is the content of a connection file.
type Connection struct {
	Transport       string `json:"transport"`
	IP              string `json:"ip"`
	ShellPort       int    `json:"shell_port"`
	ControlPort     int    `json:"control_port"`
	StdinPort       int    `json:"stdin_port"`
	IOPubPort       int    `json:"iopub_port"`
	HeartbeatPort   int    `json:"hb_port"`
	SignatureScheme string `json:"signature_scheme"`
	Key             string `json:"key"`
}

// ReadConnection reads a connection file.
func ReadConnection(path string) (Connection, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Connection{}, err
	}
	var c Connection
	if err := json.Unmarshal(data, &c); err != nil {
		return Connection{}, fmt.Errorf("%s is not a Jupyter connection file: %w", path, err)
	}
	if c.IP == "" || min(c.ShellPort, c.ControlPort, c.StdinPort, c.IOPubPort, c.HeartbeatPort) <= 0 {
		return Connection{}, fmt.Errorf("%s is not a Jupyter connection file: it lacks the address or one of the five ports", path)
	}
	return c, nil
}

func (c Connection) listen(port int) (net.Listener, error) {
	switch cmp.Or(c.Transport, "tcp") {
	case "tcp":
		host := c.IP
		if host == "*" {
			host = ""
		}
		return net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	case "ipc":
		path := c.IP + "-" + strconv.Itoa(port)
		if info, err := os.Lstat(path); err == nil && info.Mode()&os.ModeSocket != 0 {
			os.Remove(path) // left by a kernel that was killed
		}
		return net.Listen("unix", path)
	default:
		return nil, fmt.Errorf("transport %q is not supported: use tcp or ipc", c.Transport)
	}
}

// Kernel is a session and its sockets.
type Kernel struct {
	*session.Session
	signer                                  *protocol.Signer
	log                                     *log.Logger
	shell, control, stdin, iopub, heartbeat socket
}

// Listen binds the sockets and starts a session behind them. Refused messages are reported to logger.
func Listen(connection Connection, options session.Options, logger *log.Logger) (*Kernel, error) {
	signer, err := protocol.NewSigner(connection.SignatureScheme, connection.Key)
	if err != nil {
		return nil, err
	}
	k := &Kernel{signer: signer, log: logger}
	// A client's connections wait in the listeners' backlogs until the session is ready.
	for _, plan := range []struct {
		socket *socket
		kind   zmq4.SocketType
		port   int
	}{
		{&k.iopub, zmq4.Pub, connection.IOPubPort},
		{&k.stdin, zmq4.Router, connection.StdinPort},
		{&k.shell, zmq4.Router, connection.ShellPort},
		{&k.control, zmq4.Router, connection.ControlPort},
		{&k.heartbeat, zmq4.Rep, connection.HeartbeatPort},
	} {
		plan.socket.kind, plan.socket.log = plan.kind, logger
		if plan.socket.listener, err = connection.listen(plan.port); err != nil {
			k.closeSockets()
			return nil, err
		}
	}
	if k.Session, err = session.Start(options, k.broadcast); err != nil {
		k.closeSockets()
		return nil, err
	}
	go k.iopub.serve(func(*peer, [][]byte) {}) // all that subscribers send is their subscriptions
	go k.stdin.serve(k.receiver(protocol.Stdin, &k.stdin))
	go k.shell.serve(k.receiver(protocol.Shell, &k.shell))
	go k.control.serve(k.receiver(protocol.Control, &k.control))
	go k.heartbeat.serve(func(from *peer, frames [][]byte) { from.send(frames) })
	return k, nil
}

// Serve returns when the session has ended, by a client's request or by Close, and its last messages are sent.
func (k *Kernel) Serve() {
	k.Wait()
	k.closeSockets()
}

func (k *Kernel) broadcast(message protocol.Message) {
	topic := []byte("kernel." + message.Type)
	k.iopub.broadcast(k.signer.Encode([][]byte{topic}, message))
}

func (k *Kernel) receiver(channel protocol.Channel, on *socket) func(*peer, [][]byte) {
	return func(from *peer, frames [][]byte) {
		route, message, err := k.signer.Decode(channel, frames)
		if err != nil {
			k.log.Printf("refused a message on the %s channel: %v", channel, err)
			return
		}
		k.Handle(message, func(reply protocol.Message) {
			frames := k.signer.Encode(route, reply)
			if reply.Channel == protocol.Stdin {
				k.stdin.route(from.identity, frames)
			} else if !from.send(frames) {
				on.route(from.identity, frames) // the client may have connected again
			}
		})
	}
}

func (k *Kernel) closeSockets() {
	var closing sync.WaitGroup
	for _, s := range []*socket{&k.shell, &k.control, &k.stdin, &k.iopub, &k.heartbeat} {
		if s.listener != nil {
			closing.Go(s.close)
		}
	}
	closing.Wait()
}
