package zmq

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"

	"github.com/dopplernb/dopplernb/kernel/internal/outbox"
	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

const (
	handshakeTime = 10 * time.Second
	// backlogBytes is how far a peer may fall behind before it is disconnected: more than any one cell can show.
	backlogBytes = 128 << 20
	// frameOverhead makes empty frames count towards the backlog.
	frameOverhead = 64
	maxFrames     = 1024
)

// peer is one connection to a socket.
type peer struct {
	identity string
	wire     *wire
	zmtp     *zmq4.Conn
	outbox   *outbox.Outbox[zmq4.Msg]
}

// greet makes the ZMTP handshake.
func greet(connection net.Conn, kind zmq4.SocketType) (p *peer, err error) {
	defer func() {
		if cause := recover(); cause != nil { // zmq4 indexes the peer's properties without checking their lengths
			p, err = nil, fmt.Errorf("malformed handshake: %v", cause)
		}
	}()
	p = &peer{outbox: outbox.New[zmq4.Msg](backlogBytes)}
	p.wire = &wire{Conn: connection, reader: bufio.NewReader(connection), remaining: greetingBytes}
	if err := connection.SetDeadline(time.Now().Add(handshakeTime)); err != nil {
		return nil, err
	}
	if p.zmtp, err = zmq4.Open(p.wire, null.Security(), kind, nil, true, nil); err != nil {
		return nil, err
	}
	p.identity = p.zmtp.Peer.Meta["Identity"]
	p.wire.writer = bufio.NewWriter(connection)
	p.wire.ping = func(context []byte) {
		p.outbox.Put(zmq4.Msg{Type: zmq4.CmdMsg, Frames: [][]byte{context}}, maxCommandBytes)
	}
	return p, connection.SetDeadline(time.Time{})
}

// send queues a message, and reports false if the peer is gone or has just been dropped for not reading.
func (p *peer) send(frames [][]byte) bool {
	size := 0
	for _, frame := range frames {
		size += len(frame) + frameOverhead
	}
	if p.outbox.Put(zmq4.NewMsgFrom(frames...), size) {
		return true
	}
	p.outbox.Close()
	p.wire.Close()
	return false
}

// write is the only writer of the connection, which it closes once the outbox is closed and empty.
func (p *peer) write() {
	defer p.wire.Close()
	for messages := p.outbox.Take(); len(messages) > 0; messages = p.outbox.Take() {
		var err error
		for _, message := range messages {
			if message.Type == zmq4.CmdMsg {
				err = errors.Join(err, p.zmtp.SendCmd(zmq4.CmdPong, message.Frames[0]))
			} else {
				err = errors.Join(err, p.zmtp.SendMsg(message))
			}
		}
		if errors.Join(err, p.wire.writer.Flush()) != nil {
			return
		}
	}
}

// The parts of ZMTP 3 that wire needs to know.
const (
	greetingBytes   = 64
	moreFlag        = 1
	longFlag        = 2
	commandFlag     = 4
	maxCommandBytes = 4096
)

// wire stands between zmq4 and the network. zmq4 allocates whatever length a
// frame claims, writes each frame in two system calls, and answers a PING from
// the reading goroutine, in the middle of another message.
type wire struct {
	net.Conn
	reader *bufio.Reader
	// writer and ping are set after the handshake. From then on commands never reach zmq4.
	writer *bufio.Writer
	ping   func(context []byte)

	// remaining counts the bytes up to the next frame's header.
	remaining            int
	frames, messageBytes int
}

func (w *wire) Write(data []byte) (int, error) {
	if w.writer == nil {
		return w.Conn.Write(data)
	}
	return w.writer.Write(data)
}

func (w *wire) Read(data []byte) (int, error) {
	for w.remaining == 0 {
		if err := w.admitFrame(); err != nil {
			return 0, err
		}
	}
	count, err := w.reader.Read(data[:min(len(data), w.remaining)])
	w.remaining -= count
	return count, err
}

// admitFrame checks the next frame's header, and either lets zmq4 read the frame or consumes it.
func (w *wire) admitFrame() error {
	header, err := w.reader.Peek(2)
	if err != nil {
		return err
	}
	flags, size := header[0], uint64(header[1])
	if flags&longFlag != 0 {
		if header, err = w.reader.Peek(9); err != nil {
			return err
		}
		size = binary.BigEndian.Uint64(header[1:])
	}
	isCommand, greeted := flags&commandFlag != 0, w.ping != nil
	limit := protocol.MaxMessageBytes - w.messageBytes
	if isCommand || !greeted {
		limit = maxCommandBytes
	}
	if size > uint64(limit) || w.frames == maxFrames {
		return fmt.Errorf("%w: the limits are %d bytes and %d frames", errTooLarge, protocol.MaxMessageBytes, maxFrames)
	}
	if isCommand && greeted {
		return w.consumeCommand(len(header), int(size))
	}
	w.remaining = len(header) + int(size)
	w.frames, w.messageBytes = w.frames+1, w.messageBytes+int(size)
	if flags&moreFlag == 0 {
		w.frames, w.messageBytes = 0, 0
	}
	return nil
}

var errTooLarge = errors.New("the message is too large")

func (w *wire) consumeCommand(headerBytes, size int) error {
	frame := make([]byte, headerBytes+size)
	if _, err := io.ReadFull(w.reader, frame); err != nil {
		return err
	}
	const timeToLiveBytes = 2
	if body, isPing := strings.CutPrefix(string(frame[headerBytes:]), "\x04"+zmq4.CmdPing); isPing && len(body) >= timeToLiveBytes {
		w.ping([]byte(body[timeToLiveBytes:]))
	}
	return nil
}
