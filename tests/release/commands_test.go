package release

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/tests/release/internal/surface"
)

func TestCommandsAndFlagsRemain(t *testing.T) {
	current, err := surface.Commands(binary(t))
	require.NoError(t, err)
	requireKept(t, readLines(t, "commands.txt"), current)

	for flag, want := range map[string]string{"--version": "^dopplernb \\S+\n$", "--help": "Usage:", "-h": "Usage:"} {
		output, err := exec.Command(binary(t), flag).Output()
		require.NoError(t, err, flag)
		assert.Regexp(t, want, string(output))
	}
}

const token = "release"

// routes is every route of the release, in an order in which each succeeds. {id} is what the last 201 created.
var routes = []struct {
	method, path, body string
	status             int
}{
	{"GET", "/api", "", 200},
	{"GET", "/token/" + token + "/api", "", 200},
	{"GET", "/api/kernelspecs", "", 200},
	{"GET", "/api/kernelspecs/dopplernb", "", 200},
	{"GET", "/kernelspecs/dopplernb/logo-64x64.png", "", 200},

	{"POST", "/api/kernels", "", 201},
	{"GET", "/api/kernels", "", 200},
	{"GET", "/api/kernels/{id}", "", 200},
	{"GET", "/api/kernels/{id}/channels", "", 101},
	{"POST", "/api/kernels/{id}/interrupt", "", 204},
	{"POST", "/api/kernels/{id}/restart", "", 200},
	{"DELETE", "/api/kernels/{id}", "", 204},

	{"POST", "/api/sessions", `{"path": "a.ipynb"}`, 201},
	{"GET", "/api/sessions", "", 200},
	{"GET", "/api/sessions/{id}", "", 200},
	{"PATCH", "/api/sessions/{id}", `{"path": "b.ipynb"}`, 200},
	{"DELETE", "/api/sessions/{id}", "", 204},
}

func TestRoutesRemain(t *testing.T) {
	address := serve(t)
	header := http.Header{"Authorization": {"token " + token}}
	var created struct{ ID string }
	for _, route := range routes {
		target := address + strings.Replace(route.path, "{id}", created.ID, 1)
		if route.status == http.StatusSwitchingProtocols {
			socket, response, err := new(websocket.Dialer).Dial("ws://"+target, header)
			require.NoError(t, err, route.path)
			response.Body.Close()
			socket.Close()
			continue
		}
		request, err := http.NewRequest(route.method, "http://"+target, strings.NewReader(route.body))
		require.NoError(t, err)
		request.Header = header
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		assert.Equal(t, route.status, response.StatusCode, "%s %s", route.method, route.path)
		if response.StatusCode == http.StatusCreated {
			require.NoError(t, json.NewDecoder(response.Body).Decode(&created))
		}
		response.Body.Close()
	}
}

// serve starts a server on a free port of loopback, and returns its HOST:PORT.
func serve(t *testing.T) string {
	server := exec.Command(binary(t), "serve", "--addr", "127.0.0.1:0", "--token", token)
	output, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		require.NoError(t, server.Process.Signal(os.Interrupt))
		require.NoError(t, server.Wait())
	})
	banner, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	_, address, found := strings.Cut(strings.TrimSpace(banner), "http://")
	require.True(t, found, banner)
	return address
}
