package zmq

import (
	"bytes"
	"encoding/binary"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/kerneltest"
	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

func TestMain(m *testing.M) { kerneltest.Main(m) }

const key = "secret"

// listen starts a kernel on ports that the system picks.
func listen(t *testing.T) *Kernel {
	k, err := Listen(Connection{IP: "127.0.0.1", Key: key}, kerneltest.Options(t), log.New(io.Discard, "", 0))
	require.NoError(t, err)
	served := make(chan struct{})
	go func() { k.Serve(); close(served) }()
	t.Cleanup(func() { k.Close(); <-served })
	return k
}

func dial(t *testing.T, s *socket) net.Conn {
	connection, err := net.Dial("tcp", s.listener.Addr().String())
	require.NoError(t, err)
	require.NoError(t, connection.SetDeadline(time.Now().Add(kerneltest.Patience)))
	t.Cleanup(func() { connection.Close() })
	return connection
}

func open(t *testing.T, s *socket, kind zmq4.SocketType, identity string) *zmq4.Conn {
	connection, err := zmq4.Open(dial(t, s), null.Security(), kind, zmq4.SocketIdentity(identity), false, nil)
	require.NoError(t, err)
	return connection
}

func newSigner(t *testing.T, key string) *protocol.Signer {
	signer, err := protocol.NewSigner("", key)
	require.NoError(t, err)
	return signer
}

// testClient has a connection to each of a kernel's message sockets.
type testClient struct {
	*kerneltest.Client
	signer      *protocol.Signer
	connections map[protocol.Channel]*zmq4.Conn
}

func connect(t *testing.T, k *Kernel, identity string) *testClient {
	c := &testClient{signer: newSigner(t, key), connections: map[protocol.Channel]*zmq4.Conn{}}
	c.Client = kerneltest.NewClient(t, func(message protocol.Message) {
		require.NoError(t, c.connections[message.Channel].SendMsg(zmq4.NewMsgFrom(c.signer.Encode(nil, message)...)))
	})
	subscribers := k.iopub.count()
	c.attach(protocol.IOPub, open(t, &k.iopub, zmq4.Sub, ""))
	require.Eventually(t, func() bool { return k.iopub.count() > subscribers }, kerneltest.Patience, time.Millisecond)
	c.attach(protocol.Shell, open(t, &k.shell, zmq4.Dealer, identity))
	c.attach(protocol.Control, open(t, &k.control, zmq4.Dealer, identity))
	return c
}

func (c *testClient) attach(channel protocol.Channel, connection *zmq4.Conn) {
	c.connections[channel] = connection
	go func() {
		for received, err := connection.RecvMsg(); err == nil; received, err = connection.RecvMsg() {
			if _, message, err := c.signer.Decode(channel, received.Frames); err == nil {
				c.Receive(message)
			}
		}
	}()
}

func (s *socket) count() int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return len(s.peers)
}

func TestPeersThatSayNothingOrReadNothingStallNobody(t *testing.T) {
	k := listen(t)
	for _, s := range []*socket{&k.shell, &k.control, &k.stdin, &k.iopub, &k.heartbeat} {
		dial(t, s)
	}
	client := connect(t, k, "a")
	open(t, &k.iopub, zmq4.Sub, "")
	for range 16 { // more than the system buffers for the idle subscriber
		assert.Len(t, client.Run(`fmt.Print(strings.Repeat("x", 1e6))`), 1e6)
	}

	heartbeat := open(t, &k.heartbeat, zmq4.Req, "")
	require.NoError(t, heartbeat.SendMsg(zmq4.NewMsgFrom(nil, []byte("ping"))))
	echo, err := heartbeat.RecvMsg()
	require.NoError(t, err)
	assert.Equal(t, [][]byte{{}, []byte("ping")}, echo.Frames)
}

func TestASubscriberThatFallsFarBehindIsDropped(t *testing.T) {
	k := listen(t)
	open(t, &k.iopub, zmq4.Sub, "")
	require.Eventually(t, func() bool { return k.iopub.count() == 1 }, kerneltest.Patience, time.Millisecond)
	megabyte := make([]byte, 1<<20)
	for range 3 * backlogBytes / len(megabyte) {
		k.iopub.broadcast([][]byte{megabyte})
	}
	require.Eventually(t, func() bool { return k.iopub.count() == 0 }, kerneltest.Patience, time.Millisecond)
}

func TestForgedAndMalformedMessagesAreRefusedAndTheSessionGoesOn(t *testing.T) {
	k := listen(t)
	client := connect(t, k, "a")
	client.Run("x := 1")
	request := protocol.New("test", protocol.Shell, "execute_request", protocol.Message{}, protocol.Content{"code": "x++"})
	signed := client.signer.Encode(nil, request)
	for _, frames := range [][][]byte{
		newSigner(t, "wrong").Encode(nil, request), newSigner(t, "").Encode(nil, request), signed[:4], {{}}, signed, signed,
	} {
		require.NoError(t, client.connections[protocol.Shell].SendMsg(zmq4.NewMsgFrom(frames...)))
	}
	assert.Equal(t, "2", client.Run("x"), "only the first of the two signed copies ran")

	for name, sent := range map[string][]byte{
		"a frame that claims an exabyte": binary.BigEndian.AppendUint64([]byte{longFlag}, 1<<60),
		"frames without end":             bytes.Repeat([]byte{moreFlag, 0}, maxFrames+1),
	} {
		connection := open(t, &k.shell, zmq4.Dealer, "b")
		_, err := connection.Write(sent)
		require.NoError(t, err)
		_, err = connection.RecvMsg()
		require.ErrorIs(t, err, io.EOF, name)
	}
	for _, opening := range []string{strings.Repeat("GET / HTTP/1.1\r\n", 4), greeting + "\x04\x08\x05READY\x01a"} {
		connection := dial(t, &k.shell)
		_, err := io.WriteString(connection, opening)
		require.NoError(t, err)
		_, err = io.ReadAll(connection)
		require.NoError(t, err, "the kernel hangs up")
	}
	assert.Equal(t, "2", client.Run("x"))
}

var greeting = "\xff\x00\x00\x00\x00\x00\x00\x00\x00\x7f\x03\x00NULL" + strings.Repeat("\x00", 48)

func TestAPingIsAnsweredAndIsNotAMessage(t *testing.T) {
	heartbeat := open(t, &listen(t).heartbeat, zmq4.Req, "")
	require.NoError(t, heartbeat.SendCmd(zmq4.CmdPing, []byte("\x00\x00context")))
	require.NoError(t, heartbeat.SendMsg(zmq4.NewMsgString("after")))
	pong, err := heartbeat.RecvCmd()
	require.NoError(t, err)
	assert.Equal(t, zmq4.Cmd{Name: zmq4.CmdPong, Body: []byte("context")}, pong)
	echo, err := heartbeat.RecvMsg()
	require.NoError(t, err)
	assert.Equal(t, "after", string(echo.Bytes()))
}

func TestPromptsAndRepliesFindAClientThatConnectsLate(t *testing.T) {
	k := listen(t)
	client := connect(t, k, "a")
	cell := client.Start("%%host\nprint asking\npassword ?").WaitFor("asking")
	client.connections[protocol.Shell].Close()
	require.Eventually(t, func() bool { return k.shell.count() == 0 }, kerneltest.Patience, time.Millisecond)

	client.attach(protocol.Stdin, open(t, &k.stdin, zmq4.Dealer, "a"))
	cell.Until(func() bool { return len(cell.All("input_request")) == 1 })
	client.Send(protocol.Stdin, "input_reply", protocol.Content{"value": " done"})
	cell.WaitFor("asking done")
	client.attach(protocol.Shell, open(t, &k.shell, zmq4.Dealer, "a"))
	assert.Equal(t, "ok", cell.Wait().Reply["status"])
}

func TestTheFirstSubscriberGetsWhatCameBeforeIt(t *testing.T) {
	received, err := open(t, &listen(t).iopub, zmq4.Sub, "").RecvMsg()
	require.NoError(t, err)
	assert.Contains(t, string(received.Bytes()), `{"execution_state":"starting"}`)
}

func TestTheLastMessagesAreSentBeforeShutdown(t *testing.T) {
	client := connect(t, listen(t), "a")
	assert.Equal(t, "ok", client.Send(protocol.Control, "shutdown_request", protocol.Content{}).Wait().Reply["status"])
}

func TestABadConnectionFileIsExplained(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kernel.json")
	for text, want := range map[string]string{"{": "not a Jupyter connection file", `{"ip": "127.0.0.1", "shell_port": 1}`: "five ports"} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := ReadConnection(path)
		require.ErrorContains(t, err, want)
	}
	_, err := Listen(Connection{Transport: "udp"}, kerneltest.Options(t), nil)
	require.ErrorContains(t, err, `transport "udp"`)
}

// recording is a connection that plays bytes back, and discards what is written to it.
type recording struct {
	net.Conn
	io.Reader
}

func (r recording) Read(data []byte) (int, error) { return r.Reader.Read(data) }
func (recording) Write(data []byte) (int, error)  { return len(data), nil }
func (recording) SetDeadline(time.Time) error     { return nil }

// Nothing that a peer sends makes zmq4 panic, or yields more than was sent.
func FuzzPeer(f *testing.F) {
	ready := "\x04\x1c\x05READY\x0bSocket-Type\x00\x00\x00\x06DEALER"
	f.Add([]byte(ready + "\x01\x01a\x04\x07\x04PING\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x01b"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		p, err := greet(recording{Reader: strings.NewReader(greeting + string(sent))}, zmq4.Router)
		received := 0
		for err == nil {
			var message zmq4.Msg
			if message, err = p.zmtp.RecvMsg(); err == nil {
				require.Equal(t, zmq4.UsrMsg, message.Type)
				received += len(message.Bytes())
			}
		}
		require.LessOrEqual(t, received, len(sent))
	})
}
