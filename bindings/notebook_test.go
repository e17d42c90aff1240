package bindings

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel"
	"github.com/dopplernb/dopplernb/kernel/display"
)

// tinyModel has two layers and a token for each character. Beside it is what transformers computes for one prompt.
const tinyModel = "../engine/internal/arch/testdata/models/llama"

const workerArgument = "be-a-worker"

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == workerArgument {
		panic(kernel.Work(Extension))
	}
	m.Run()
}

// notebook is a client of a real kernel, whose worker is this test binary.
type notebook struct {
	t      *testing.T
	socket *websocket.Conn
	cells  int
	// shown holds the displays of the last cell.
	shown []display.Bundle
}

// newNotebook starts with the tiny model in m, its prompt in prompt, transformers' tensors in expected and an empty folder in folder.
func newNotebook(t *testing.T, backend string) *notebook {
	kernels := "://" + serve(t) + "/token/test/api/kernels"
	created, err := http.Post("http"+kernels, "", nil)
	require.NoError(t, err)
	defer created.Body.Close()
	var started struct{ ID string }
	require.NoError(t, json.NewDecoder(created.Body).Decode(&started))
	socket, upgraded, err := new(websocket.Dialer).Dial("ws"+kernels+"/"+started.ID+"/channels", nil)
	require.NoError(t, err)
	defer upgraded.Body.Close()
	t.Cleanup(func() { socket.Close() })

	n := &notebook{t: t, socket: socket}
	n.output(fmt.Sprintf(`source, folder, prompt := %q, %q, "The quick brown fox, 1"
		m := doppler.Load(source, doppler.Backend(%q))
		expected := doppler.ReadTensors(source + "/expected/reference.safetensors")`, tinyModel, t.TempDir(), backend))
	return n
}

// serve returns the address of a server on loopback that lasts as long as the test.
func serve(t *testing.T) string {
	binary, err := os.Executable()
	require.NoError(t, err)
	worker := kernel.Worker{binary, workerArgument}
	server, err := kernel.NewServer(kernel.ServerOptions{Worker: worker, Token: "test", MaxKernels: 1, Log: log.Default()})
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ended := make(chan error)
	go func() { ended <- server.Serve(t.Context(), listener) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	return listener.Addr().String()
}

// failure is how a cell ended, if not well.
type failure struct {
	Name      string `json:"ename"`
	Traceback []string
}

func (f *failure) Error() string { return strings.Join(f.Traceback, "\n") }

type header struct {
	ID   string `json:"msg_id"`
	Type string `json:"msg_type"`
}

type message struct {
	Header  header
	Parent  header `json:"parent_header"`
	Content struct {
		failure
		display.Bundle
		Name, Text string
		Matches    []string
		State      string `json:"execution_state"`
	}
}

func (n *notebook) send(channel string, head header, content map[string]any) {
	require.NoError(n.t, n.socket.WriteJSON(map[string]any{"channel": channel, "header": head, "content": content}))
}

// pressStop is what a cell prints to be stopped.
const pressStop = "press Stop"

// run returns what a cell printed, with the plain form of its displays, and its failure.
func (n *notebook) run(source string) (string, error) {
	n.cells++
	n.shown = nil
	request := header{fmt.Sprint(n.cells), "execute_request"}
	n.send("shell", request, map[string]any{"code": source, "stop_on_error": false})
	var printed strings.Builder
	var failed error
	for {
		var m message
		require.NoError(n.t, n.socket.ReadJSON(&m))
		switch content := m.Content; {
		case m.Parent != request:
		case content.Text == pressStop:
			n.send("control", header{"stop", "interrupt_request"}, map[string]any{})
		case content.Name == "stdout":
			printed.WriteString(content.Text)
		case m.Header.Type == "display_data" || m.Header.Type == "execute_result":
			n.shown = append(n.shown, content.Bundle)
			fmt.Fprintln(&printed, content.Data[display.MIMEText])
		case m.Header.Type == "error":
			failed = &content.failure
		case content.State == "idle":
			return strings.TrimSuffix(printed.String(), "\n"), failed
		}
	}
}

// output returns what a cell printed, and requires it to succeed.
func (n *notebook) output(source string) string {
	n.t.Helper()
	printed, err := n.run(source)
	require.NoError(n.t, err, source)
	return printed
}

// help returns what Shift-Tab shows at the end of source.
func (n *notebook) help(source string) string {
	request := header{"inspect " + source, "inspect_request"}
	n.send("shell", request, map[string]any{"code": source, "cursor_pos": len(source)})
	for {
		var m message
		require.NoError(n.t, n.socket.ReadJSON(&m))
		if m.Parent == request && m.Header.Type == "inspect_reply" {
			return fmt.Sprint(m.Content.Data[display.MIMEText])
		}
	}
}
