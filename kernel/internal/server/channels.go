package server

import (
	"encoding/binary"
	"net/http"
	"time"

	"github.com/gorilla/websocket"

	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

const (
	maxConnections = 64
	// writeTime is how long a client may take over one message before it is disconnected.
	writeTime = 2 * time.Minute
	// keepAliveInterval is shorter than the idle time-outs of common proxies.
	keepAliveInterval = 30 * time.Second
	closeTime         = time.Second
)

var upgrader = websocket.Upgrader{
	Subprotocols: []string{binaryProtocol},
	CheckOrigin:  func(*http.Request) bool { return true }, // the guard has checked it, as for every request
	Error: func(writer http.ResponseWriter, _ *http.Request, status int, reason error) {
		writeError(writer, refuse(status, "%v", reason))
	},
}

// connection is one websocket to a kernel.
type connection struct {
	*websocket.Conn
	kernel *hosted
	reader *reader
}

func (s *Server) channels(writer http.ResponseWriter, request *http.Request) {
	k, err := s.findKernel(request.PathValue("id"))
	if err == nil && k.journal.connections() >= maxConnections {
		err = refuse(http.StatusTooManyRequests, "the kernel already has %d connections", maxConnections)
	}
	if err != nil {
		writeError(writer, err)
		return
	}
	// Joining first means that nothing is missed which the client causes once it sees the upgrade.
	joined := k.journal.join(request.URL.Query().Get("session_id"))
	defer k.journal.leave(joined)
	socket, err := upgrader.Upgrade(writer, request, nil)
	if err != nil {
		return // Upgrade has answered
	}
	defer socket.Close()

	c := &connection{Conn: socket, kernel: k, reader: joined}
	c.SetReadLimit(protocol.MaxMessageBytes)
	// Jupyter has no acknowledgements, and a write to a sleeping laptop succeeds. So each
	// batch is followed by a ping with the position reached, which the pong then confirms.
	c.SetPongHandler(func(echo string) error {
		if len(echo) == 8 {
			k.journal.confirm(joined, binary.BigEndian.Uint64([]byte(echo)))
		}
		return nil
	})
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		if err := c.receive(); err != nil {
			s.options.Log.Printf("refused a message for kernel %s: %v", k.id, err)
			c.sayClosing(websocket.CloseInvalidFramePayloadData, err.Error())
		}
	}()
	c.transmit(gone)
}

// receive passes on the client's messages until it leaves, or sends one that is malformed.
func (c *connection) receive() error {
	for {
		frameType, frame, err := c.ReadMessage()
		if err != nil {
			return nil
		}
		decode := decodeText
		if frameType == websocket.BinaryMessage {
			if decode = decodeBuffered; c.Subprotocol() == binaryProtocol {
				decode = decodeBinary
			}
		}
		message, err := decode(frame)
		if err != nil {
			return err
		}
		c.kernel.handle(message, c.reader.client)
	}
}

// transmit writes the journal to the client, until either it or the kernel is gone.
func (c *connection) transmit(gone <-chan struct{}) {
	keepAlive := time.NewTicker(keepAliveInterval)
	defer keepAlive.Stop()
	for {
		ended := c.kernel.hasEnded() // asked first, so that its last messages are in what is read
		messages, position, grown := c.kernel.journal.read(c.reader)
		if len(messages) == 0 {
			if ended {
				c.sayClosing(websocket.CloseNormalClosure, "the kernel was shut down")
				return
			}
			select {
			case <-grown:
				continue
			case <-c.kernel.ended:
				continue
			case <-gone:
				return
			case <-keepAlive.C:
			}
		}
		if c.write(messages, position) != nil {
			return
		}
	}
}

func (c *connection) write(messages []protocol.Message, reached uint64) error {
	for _, message := range messages {
		if err := c.writeMessage(message); err != nil {
			return err
		}
	}
	return c.WriteControl(websocket.PingMessage, binary.BigEndian.AppendUint64(nil, reached), time.Now().Add(writeTime))
}

func (c *connection) writeMessage(message protocol.Message) error {
	if err := c.SetWriteDeadline(time.Now().Add(writeTime)); err != nil {
		return err
	}
	if c.Subprotocol() == binaryProtocol {
		return c.WriteMessage(websocket.BinaryMessage, encodeBinary(message))
	}
	frame, err := encodeText(message)
	if err != nil {
		return err
	}
	return c.WriteMessage(websocket.TextMessage, frame)
}

func (c *connection) sayClosing(code int, reason string) {
	_ = c.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason), time.Now().Add(closeTime)) // a courtesy
}
