package server

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/kerneltest"
	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

func TestStrangersAreRefusedOnEveryRoute(t *testing.T) {
	h := serve(t)
	kernel := h.newKernel()
	right := "token " + token
	for _, c := range []struct {
		prefix, query string
		header        http.Header
		allowed       bool
	}{
		{allowed: false},
		{query: "?token="},
		{query: "?token=" + token + "x"},
		{prefix: "/token/wrong"},
		{prefix: "/token/"},
		{header: http.Header{"Authorization": {"token " + token[1:]}}},
		{header: http.Header{"Authorization": {"Basic " + token}}},
		{header: http.Header{"Cookie": {"token=" + token}}},
		{header: http.Header{"Authorization": {right}, "Origin": {"https://evil.example"}}},
		{header: http.Header{"Authorization": {right}, "Origin": {"null"}}},
		{header: http.Header{"Authorization": {right}, "Origin": {"http://127.0.0.1:1"}}},
		{header: http.Header{"Authorization": {right}, "Host": {"evil.example"}, "Origin": {"http://evil.example"}}},
		{header: http.Header{"Authorization": {right}, "Host": {"localhost.evil.example"}}},

		{query: "?token=" + token + "&1766", allowed: true},
		{prefix: "/token/" + token, allowed: true},
		{header: http.Header{"Authorization": {"Bearer " + token}}, allowed: true},
		{header: http.Header{"Authorization": {right}, "Origin": {"http://" + h.address}}, allowed: true},
		{header: http.Header{"Authorization": {right}, "Origin": {"https://lab.example"}}, allowed: true},
		{header: http.Header{"Authorization": {right}, "Host": {"GPU.example:8888"}}, allowed: true},
		{header: http.Header{"Authorization": {right}, "Host": {"[::1]:9999"}}, allowed: true},
	} {
		want, wantUpgrade := http.StatusForbidden, http.StatusForbidden
		routes := []string{"GET /api/kernelspecs", "GET /kernelspecs/dopplernb/logo-svg.svg", "GET /api/sessions", "GET " + kernel}
		if c.allowed {
			want, wantUpgrade = http.StatusOK, http.StatusSwitchingProtocols
		} else {
			routes = append(routes, "POST /api/kernels", "POST /api/sessions", "DELETE "+kernel, "POST "+kernel+"/restart", "POST "+kernel+"/interrupt")
		}
		for _, route := range routes {
			method, path, _ := strings.Cut(route, " ")
			status, answer := h.send(method, c.prefix+path+c.query, "", c.header)
			assert.Equal(t, want, status, "%s %+v", route, c)
			assert.NotContains(t, string(answer), token)
		}
		_, status := h.dial(c.prefix+kernel+"/channels"+c.query, c.header)
		assert.Equal(t, wantUpgrade, status, "%+v", c)
	}
	assert.Len(t, h.call("GET", "/api/kernels", "", http.StatusOK), 1)
	assert.Equal(t, "2", h.connect(kernel, "").Run("1 + 1"))
}

func TestLoginProbesAndPreflightsNeedNoTokenAndLearnNothing(t *testing.T) {
	h := serve(t)
	for _, path := range []string{"/", "/tree?", "/hub/api", "/x/../api/kernels", "//api/kernels"} {
		status, _ := h.send("GET", path, "", nil)
		assert.Equal(t, http.StatusNotFound, status, path)
	}
	for origin, want := range map[string]int{"https://lab.example": http.StatusNoContent, "https://evil.example": http.StatusForbidden} {
		status, _ := h.send("OPTIONS", "/api/kernels", "", http.Header{"Origin": {origin}})
		assert.Equal(t, want, status, origin)
	}
}

func TestAServerNeedsAUsableToken(t *testing.T) {
	for _, bad := range []string{"", "a/b", "a b"} {
		_, err := New(Options{Token: bad, MaxKernels: 1})
		require.ErrorContains(t, err, "token", bad)
	}
	assert.Regexp(t, "^[0-9a-f]{48}$", NewToken())
	assert.NotEqual(t, NewToken(), NewToken())
}

func TestAKernelsLife(t *testing.T) {
	h := serve(t)
	model := h.call("POST", "/api/kernels", `{"name": "dopplernb", "env": {"KERNEL_USERNAME": "ada"}}`, http.StatusCreated).(object)
	assert.Regexp(t, `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$`, model["last_activity"])
	kernel := "/api/kernels/" + model["id"].(string)
	client := h.connect(kernel, "a")
	assert.Equal(t, "ada\n", client.Run("x := 1\n%env KERNEL_USERNAME"))
	assert.Contains(t, h.connect(h.newKernel(), "a").Fail("x"), "undefined", "kernels share nothing")

	cell := client.Start("%%host\nprint started\nwait").WaitFor("started")
	assert.Subset(t, h.call("GET", kernel, "", http.StatusOK), object{"execution_state": "busy", "connections": 1.0, "name": "dopplernb"})
	h.call("POST", kernel+"/interrupt", "", http.StatusNoContent)
	assert.Equal(t, "Interrupted", cell.Wait().Reply["ename"])
	assert.Subset(t, h.call("GET", kernel, "", http.StatusOK), object{"execution_state": "idle"})

	processes := client.Run(kerneltest.ProcessIDs)
	h.call("POST", kernel+"/restart", "{}", http.StatusOK)
	kerneltest.RequireEnded(t, processes)
	assert.Equal(t, 1.0, client.Try("x").Reply["execution_count"], "the same websocket reaches a new session")

	client.Run("x := 1")
	client.Send(protocol.Control, "shutdown_request", protocol.Content{"restart": true}).Wait()
	assert.Contains(t, client.Fail("x"), "undefined")

	processes = client.Run(kerneltest.ProcessIDs)
	h.call("DELETE", kernel, "", http.StatusNoContent)
	kerneltest.RequireEnded(t, processes)
	h.call("GET", kernel, "", http.StatusNotFound)
}

func TestAShutdownRequestRemovesTheKernel(t *testing.T) {
	h := serve(t)
	h.connect(h.newKernel(), "").Send(protocol.Control, "shutdown_request", protocol.Content{}).Wait()
	require.Eventually(t, func() bool { return len(h.call("GET", "/api/kernels", "", http.StatusOK).([]any)) == 0 }, kerneltest.Patience, time.Millisecond)
}

func TestBadRequestsAndLimitsAreExplained(t *testing.T) {
	h := serve(t)
	h.call("POST", "/api/kernels", `{"name": "julia"}`, http.StatusNotFound)
	h.call("POST", "/api/kernels", `{"name": `, http.StatusBadRequest)
	h.call("POST", "/api/kernels", `{"env": {"A=B": "c"}}`, http.StatusBadRequest)
	h.call("POST", "/api/kernels", `{"name": "`+strings.Repeat("x", maxBodyBytes), http.StatusRequestEntityTooLarge)
	h.call("POST", "/api/sessions", `{}`, http.StatusBadRequest)
	h.call("GET", "/api/contents", "", http.StatusNotFound)
	h.call("GET", "/kernelspecs/dopplernb/..%2fkernel.json", "", http.StatusNotFound)

	first := h.newKernel()
	h.newKernel()
	assert.Contains(t, h.call("POST", "/api/kernels", "", http.StatusTooManyRequests).(object)["message"], "--max-kernels")
	h.call("DELETE", first, "", http.StatusNoContent)
	third := h.newKernel()

	for range maxConnections {
		h.open(third, "")
	}
	_, status := h.dial(third+"/channels?token="+token, nil)
	assert.Equal(t, http.StatusTooManyRequests, status)
}

func TestSessions(t *testing.T) {
	h := serve(t)
	const body = `{"path": "a.ipynb", "name": "a", "type": "notebook", "kernel": {"name": "dopplernb"}}`
	kernelID := func(model any) string { return model.(object)["kernel"].(object)["id"].(string) }
	created := h.call("POST", "/api/sessions", body, http.StatusCreated)
	path := "/api/sessions/" + created.(object)["id"].(string)
	assert.Equal(t, created, h.call("POST", "/api/sessions", body, http.StatusCreated), "a path has one session")
	assert.Equal(t, []any{created}, h.call("GET", "/api/sessions", "", http.StatusOK))

	h.call("PATCH", path, `{"path": "b.ipynb"}`, http.StatusOK)
	assert.Subset(t, h.call("GET", path, "", http.StatusOK), object{"path": "b.ipynb", "name": "a"})
	changed := h.call("PATCH", path, `{"kernel": {"name": "dopplernb"}}`, http.StatusOK)
	h.call("GET", "/api/kernels/"+kernelID(created), "", http.StatusNotFound)

	console := h.call("POST", "/api/sessions", `{"path": "console", "kernel": {"id": "`+kernelID(changed)+`"}}`, http.StatusCreated)
	h.call("DELETE", "/api/sessions/"+console.(object)["id"].(string), "", http.StatusNoContent)
	h.call("GET", "/api/kernels/"+kernelID(changed), "", http.StatusOK)
	h.call("DELETE", path, "", http.StatusNoContent)
	assert.Empty(t, h.call("GET", "/api/kernels", "", http.StatusOK))
	h.call("GET", path, "", http.StatusNotFound)
}

func TestNoProcessOutlivesTheServer(t *testing.T) {
	h := serve(t)
	client := h.connect(h.newKernel(), "")
	processes := client.Run(kerneltest.ProcessIDs)
	client.Start("%%host\nprint started\nhang").WaitFor("started")
	h.stop()
	kerneltest.RequireEnded(t, processes)
}
