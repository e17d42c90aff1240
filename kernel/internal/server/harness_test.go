package server

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/kerneltest"
	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

func TestMain(m *testing.M) { kerneltest.Main(m) }

const token = "s3cret"

type object = map[string]any

type harness struct {
	t       *testing.T
	server  *Server
	address string
	// stop ends the server and waits for that.
	stop func()
}

func serve(t *testing.T) *harness {
	s, err := New(Options{
		Kernel: kerneltest.Options(t), Token: token, MaxKernels: 2, Log: log.New(io.Discard, "", 0),
		AllowHosts: []string{"gpu.example"}, AllowOrigins: []string{"https://lab.example/"},
	})
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan struct{})
	go func() {
		defer close(served)
		assert.NoError(t, s.Serve(ctx, listener))
	}()
	h := &harness{t: t, server: s, address: listener.Addr().String(), stop: func() { cancel(); <-served }}
	t.Cleanup(h.stop)
	return h
}

// send makes a request with exactly the given headers.
func (h *harness) send(method, path, body string, header http.Header) (status int, answer []byte) {
	request, err := http.NewRequest(method, "http://"+h.address+path, strings.NewReader(body))
	require.NoError(h.t, err)
	request.Header, request.Host = header, header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(h.t, err)
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	require.NoError(h.t, err)
	return response.StatusCode, answer
}

// call makes a request with the token, checks its status, and returns its JSON.
func (h *harness) call(method, path, body string, status int) (decoded any) {
	h.t.Helper()
	got, answer := h.send(method, path, body, http.Header{"Authorization": {"token " + token}})
	require.Equal(h.t, status, got, "%s %s: %s", method, path, answer)
	if len(answer) > 0 {
		require.NoError(h.t, json.Unmarshal(answer, &decoded))
	}
	return decoded
}

// newKernel returns the path of a new kernel.
func (h *harness) newKernel() string {
	return "/api/kernels/" + h.call("POST", "/api/kernels", "", http.StatusCreated).(object)["id"].(string)
}

// dial opens a websocket, or returns the status with which it was refused.
func (h *harness) dial(path string, header http.Header, subprotocols ...string) (*websocket.Conn, int) {
	socket, response, err := (&websocket.Dialer{Subprotocols: subprotocols}).Dial("ws://"+h.address+path, header)
	require.NotNil(h.t, response, err)
	defer response.Body.Close()
	if err == nil {
		h.t.Cleanup(func() { socket.Close() })
	}
	return socket, response.StatusCode
}

func (h *harness) open(kernel, sessionID string, subprotocols ...string) *websocket.Conn {
	socket, status := h.dial(kernel+"/channels?token="+token+"&session_id="+sessionID, nil, subprotocols...)
	require.Equal(h.t, http.StatusSwitchingProtocols, status)
	return socket
}

// testClient speaks over whichever websocket was attached last.
type testClient struct {
	*kerneltest.Client
	socket *websocket.Conn
}

func (h *harness) connect(kernel, sessionID string, subprotocols ...string) *testClient {
	c := &testClient{}
	c.Client = kerneltest.NewClient(h.t, func(message protocol.Message) {
		require.NoError(h.t, (&connection{Conn: c.socket}).writeMessage(message))
	})
	c.attach(h.open(kernel, sessionID, subprotocols...))
	return c
}

func (c *testClient) attach(socket *websocket.Conn) {
	c.socket = socket
	go func() {
		for frameType, frame, err := socket.ReadMessage(); err == nil; frameType, frame, err = socket.ReadMessage() {
			var e envelope
			if frameType == websocket.BinaryMessage {
				parts, err := cutParts(frame, 8, binary.LittleEndian.Uint64)
				if err != nil {
					panic(err)
				}
				e = envelope{Channel: protocol.Channel(parts[0]), Header: parts[1], Parent: parts[2], Content: parts[4]}
			} else if err := json.Unmarshal(frame, &e); err != nil {
				panic(err)
			}
			message, err := protocol.Parse(e.Channel, e.Header, e.Parent, nil, e.Content)
			if err != nil {
				panic(err)
			}
			c.Receive(message)
		}
	}()
}
