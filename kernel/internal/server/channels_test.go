package server

import (
	"encoding/binary"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/kerneltest"
	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

func TestClientsOfBothFramingsShareBroadcastsButNotReplies(t *testing.T) {
	h := serve(t)
	kernel := h.newKernel()
	watcher := h.open(kernel, "watcher")
	text, packed := h.connect(kernel, "a"), h.connect(kernel, "b", "unknown", binaryProtocol)
	require.Equal(t, binaryProtocol, packed.socket.Subprotocol())
	text.Run("x := 20")
	assert.Equal(t, "21", packed.Run("x + 1"))

	var seen []string
	for range 7 {
		var e envelope
		require.NoError(t, watcher.ReadJSON(&e))
		seen = append(seen, e.Type)
	}
	assert.Equal(t, []string{"status", "execute_input", "status", "status", "execute_input", "execute_result", "status"}, seen)
}

func TestAClientThatComesBackGetsWhatItMissed(t *testing.T) {
	h := serve(t)
	kernel := h.newKernel()
	hosted := h.server.mustFind(t, kernel)
	client := h.connect(kernel, "laptop")
	cell := client.Start("!echo before; until [ -e go ]; do sleep 0.01; done; echo after").WaitFor("before")
	require.Eventually(t, func() bool { return hosted.journal.length() == 0 }, kerneltest.Patience, time.Millisecond, "the client confirms")

	// The laptop sleeps: its connection stays open and takes every write, but nothing is read.
	h.open(kernel, "laptop")
	client.socket.Close()
	require.Eventually(t, func() bool { return hosted.journal.connections() == 1 }, kerneltest.Patience, time.Millisecond)
	require.NoError(t, os.WriteFile(filepath.Join(hosted.options.Directory, "go"), nil, 0o600))
	assert.Equal(t, "2", h.connect(kernel, "other").Run("1 + 1"))

	client.attach(h.open(kernel, "laptop"))
	assert.Equal(t, "before\nafter\n", cell.Wait().Text())
	assert.Equal(t, "ok", cell.Reply["status"])
}

func (s *Server) mustFind(t *testing.T, kernel string) *hosted {
	k, err := s.findKernel(path.Base(kernel))
	require.NoError(t, err)
	return k
}

func (j *journal) length() int {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return len(j.entries)
}

func TestAClientThatReadsNothingStallsNobody(t *testing.T) {
	h := serve(t)
	kernel := h.newKernel()
	h.open(kernel, "stalled")
	client := h.connect(kernel, "a", binaryProtocol)
	for range 16 { // more than the system buffers for the other
		assert.Len(t, client.Run(`fmt.Print(strings.Repeat("x", 1e6))`), 1e6)
	}
}

func TestTheJournalIsBounded(t *testing.T) {
	j := newJournal()
	j.leave(j.join("away"))
	megabyte := protocol.Message{Content: make([]byte, 1<<20)}
	for range 1000 {
		j.add(megabyte, nil)
	}
	assert.Equal(t, journalBytes>>20, j.length())
	back := j.join("away")
	_, next, _ := j.read(back)
	j.leave(back)
	assert.Equal(t, uint64(1000-j.length()+1), next, "reading goes on from the oldest message kept")

	for index := range maxAbsent {
		j.leave(j.join(string(rune('a' + index))))
	}
	assert.Zero(t, j.length(), "the client that left first is forgotten")
}

func TestOneConnectionsConfirmationTakesNothingFromItsTwin(t *testing.T) {
	j := newJournal()
	fast, slow := j.join("lab"), j.join("lab")
	j.add(protocol.Message{Type: "execute_reply"}, slow.client)
	_, position, _ := j.read(fast)
	j.confirm(fast, position)
	messages, _, _ := j.read(slow)
	assert.Equal(t, []protocol.Message{{Type: "execute_reply"}}, messages)
}

func TestAMalformedFrameClosesOnlyItsOwnConnection(t *testing.T) {
	h := serve(t)
	kernel := h.newKernel()
	client := h.connect(kernel, "a")
	client.Run("x := 1")
	for _, c := range []struct {
		subprotocol string
		frameType   int
		frame       string
	}{
		{"none", websocket.TextMessage, "not JSON"},
		{"none", websocket.TextMessage, `{"header": {}}`},
		{"none", websocket.TextMessage, `{"channel": "iopub", "header": {"msg_id": "1", "msg_type": "status"}}`},
		{"none", websocket.BinaryMessage, "\xff\xff\xff\xff"},
		{binaryProtocol, websocket.BinaryMessage, ""},
		{binaryProtocol, websocket.BinaryMessage, "\x01\x00\x00\x00\x00\x00\x00\x00\xff\x00\x00\x00\x00\x00\x00\x00"},
	} {
		socket := h.open(kernel, "", c.subprotocol)
		require.NoError(t, socket.WriteMessage(c.frameType, []byte(c.frame)))
		_, _, err := socket.ReadMessage()
		assert.True(t, websocket.IsCloseError(err, websocket.CloseInvalidFramePayloadData), "%q: %v", c.frame, err)
	}

	socket := h.open(kernel, "")
	const finalText, maskedLong = 0x81, 0xff
	_, err := socket.NetConn().Write(append(binary.BigEndian.AppendUint64([]byte{finalText, maskedLong}, protocol.MaxMessageBytes+1), "mask"...))
	require.NoError(t, err)
	_, _, err = socket.ReadMessage()
	assert.True(t, websocket.IsCloseError(err, websocket.CloseMessageTooBig), err)

	assert.Equal(t, "1", client.Run("x"))
	h.call("GET", kernel+"/channels", "", http.StatusBadRequest)
}

func TestAMessageWithoutAChannelIsRoutedByItsType(t *testing.T) {
	for messageType, want := range map[string]protocol.Channel{
		"execute_request": protocol.Shell, "input_reply": protocol.Stdin, "interrupt_request": protocol.Control,
	} {
		text := `{"header": {"msg_id": "1", "msg_type": "` + messageType + `"}}`
		message, err := decodeText([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, want, message.Channel)

		withBuffer := append([]byte{0, 0, 0, 2, 0, 0, 0, 12, 0, 0, 0, byte(12 + len(text))}, text+"buffer"...)
		buffered, err := decodeBuffered(withBuffer)
		require.NoError(t, err)
		assert.Equal(t, message, buffered)
	}
}

// Whatever a framing accepts, both framings carry on unchanged.
func FuzzFramings(f *testing.F) {
	seed := protocol.New("test", protocol.Shell, "execute_request", protocol.Message{}, protocol.Content{"code": "1"})
	text, err := encodeText(seed)
	require.NoError(f, err)
	f.Add(text)
	f.Add(append([]byte{0, 0, 0, 1, 0, 0, 0, 8}, text...))
	f.Add(encodeBinary(seed))
	f.Fuzz(func(t *testing.T, frame []byte) {
		for _, decode := range []func([]byte) (protocol.Message, error){decodeText, decodeBuffered, decodeBinary} {
			message, err := decode(frame)
			if err != nil {
				continue
			}
			again, err := decodeBinary(encodeBinary(message))
			require.NoError(t, err)
			require.Equal(t, message, again)

			text, err := encodeText(message)
			require.NoError(t, err)
			again, err = decodeText(text)
			require.NoError(t, err)
			require.Equal(t, []any{message.Channel, message.ID, message.Type}, []any{again.Channel, again.ID, again.Type})
		}
	})
}
