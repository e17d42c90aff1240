package session_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/kerneltest"
	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
	"github.com/dopplernb/dopplernb/kernel/internal/session"
)

func TestMain(m *testing.M) { kerneltest.Main(m) }

type content = protocol.Content

func start(t *testing.T) (*session.Session, *kerneltest.Client) {
	return startWith(t, kerneltest.Options(t))
}

func startWith(t *testing.T, options session.Options) (*session.Session, *kerneltest.Client) {
	var s *session.Session
	var client *kerneltest.Client
	client = kerneltest.NewClient(t, func(message protocol.Message) { s.Handle(message, client.Receive) })
	s, err := session.Start(options, client.Receive)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s, client
}

func TestACellSendsItsMessagesInTheProtocolsOrder(t *testing.T) {
	_, client := start(t)
	client.Run("x := 20")
	cell := client.Try("fmt.Println(\"hello\")\nx + 1")
	assert.Equal(t, []string{"status", "execute_input", "stream", "execute_result", "status"}, cell.Types())
	assert.Equal(t, content{"data": content{"text/plain": "21"}, "metadata": content{}, "execution_count": 2.0}, cell.All("execute_result")[0])
	assert.Equal(t, content{"status": "ok", "execution_count": 2.0, "payload": []any{}, "user_expressions": content{}}, cell.Reply)

	failed := client.Try("nosuch()")
	assert.Equal(t, []string{"status", "execute_input", "error", "status"}, failed.Types())
	assert.Equal(t, "CompileError", failed.Reply["ename"])
	assert.Equal(t, 3.0, failed.Reply["execution_count"])
}

func TestASilentCellShowsNothingAndIsNotCounted(t *testing.T) {
	_, client := start(t)
	client.Run("x := 1")
	cell := client.Send(protocol.Shell, "execute_request", content{
		"code": "x++; fmt.Println(x); x", "silent": true, "user_expressions": content{"good": "x * 10", "bad": "nosuch"},
	}).Wait()
	assert.Equal(t, []string{"status", "status"}, cell.Types())
	assert.Equal(t, 1.0, cell.Reply["execution_count"])
	expressions := cell.Reply["user_expressions"].(content)
	assert.Equal(t, content{"status": "ok", "data": content{"text/plain": "20"}, "metadata": content{}}, expressions["good"])
	assert.Equal(t, "error", expressions["bad"].(content)["status"])
	assert.Equal(t, 2.0, client.Try("x").Reply["execution_count"])
}

func TestAFailureAbortsTheCellsQueuedBehindIt(t *testing.T) {
	_, client := start(t)
	client.Run("x := 1")
	client.Start("nosuch()")
	second, info, third := client.Start("x = 2"), client.Send(protocol.Shell, "kernel_info_request", content{}), client.Start("x = 3")
	assert.Equal(t, "aborted", second.Wait().Reply["status"])
	assert.Equal(t, "ok", info.Wait().Reply["status"])
	assert.Equal(t, "aborted", third.Wait().Reply["status"])
	assert.Equal(t, "1", client.Run("x"))

	client.Send(protocol.Shell, "execute_request", content{"code": "nosuch()", "stop_on_error": false})
	assert.Equal(t, "1", client.Run("x"))
}

func TestMalformedAndUnknownRequestsGetAnErrorAndAnIdle(t *testing.T) {
	_, client := start(t)
	for messageType, body := range map[string]content{
		"execute_request":   {"code": 7},
		"complete_request":  {"code": "x", "cursor_pos": "end"},
		"history_request":   {"hist_access_type": "all"},
		"shutdown_request":  {"restart": "yes"},
		"interrupt_request": {},
		"debug_request":     {},
	} {
		reply := client.Ask(messageType, body)
		assert.Equal(t, "error", reply["status"], messageType)
		assert.Contains(t, reply["evalue"], messageType)
	}
	assert.Equal(t, "error", client.Send(protocol.Control, "execute_request", content{"code": "1"}).Wait().Reply["status"])
	assert.Equal(t, "ok", client.Ask("complete_request", content{"code": "x", "cursor_pos": 99})["status"])
	assert.Equal(t, "2", client.Run("1 + 1"))
}

func TestCommsAreDeclined(t *testing.T) {
	_, client := start(t)
	assert.Equal(t, content{"status": "ok", "comms": content{}}, client.Ask("comm_info_request", content{}))
	opened := client.Send(protocol.Shell, "comm_open", content{"comm_id": "c1", "target_name": "jupyter.widget"})
	opened.Until(func() bool { return len(opened.Messages) == 3 })
	assert.Equal(t, "c1", opened.All("comm_close")[0]["comm_id"])
}

func TestHistory(t *testing.T) {
	_, client := start(t)
	for _, code := range []string{"1 + 1", "x := 5", "1 + 1"} {
		client.Run(code)
	}
	client.Ask("execute_request", content{"code": "9", "store_history": false})
	row := func(count float64, cell any) any { return []any{1.0, count, cell} }
	for _, c := range []struct {
		request content
		want    []any
	}{
		{content{"hist_access_type": "tail", "n": 2, "output": true}, []any{row(2, []any{"x := 5", nil}), row(3, []any{"1 + 1", "2"})}},
		{content{"hist_access_type": "range", "start": 2, "stop": 3}, []any{row(2, "x := 5")}},
		{content{"hist_access_type": "range", "session": -1}, []any{}},
		{content{"hist_access_type": "search", "pattern": "? + *"}, []any{row(1, "1 + 1"), row(3, "1 + 1")}},
		{content{"hist_access_type": "search", "pattern": "1*", "unique": true}, []any{row(3, "1 + 1")}},
	} {
		assert.Equal(t, c.want, client.Ask("history_request", c.request)["history"], c.request)
	}
}

func TestEditorsAreAnsweredInCodePoints(t *testing.T) {
	_, client := start(t)
	code := "!echo 😀\ns := \"😀é\"; strings.ToUp"
	length := float64(len([]rune(code)))
	reply := client.Ask("complete_request", content{"code": code + "\n1", "cursor_pos": length})
	assert.Contains(t, reply["matches"], "ToUpper")
	assert.Equal(t, []any{length - 4, length}, []any{reply["cursor_start"], reply["cursor_end"]})

	reply = client.Ask("inspect_request", content{"code": code + "per", "cursor_pos": length})
	assert.Contains(t, reply["data"].(content)["text/plain"], "upper case")
	assert.Equal(t, false, client.Ask("inspect_request", content{"code": "nosuch", "cursor_pos": 2})["found"])

	assert.Equal(t, []any{"%vars"}, client.Ask("complete_request", content{"code": "x := 1\n%v"})["matches"])
	assert.Equal(t, []any{"%%", "%%bash", "%%sh", "%%time", "%%host"}, client.Ask("complete_request", content{"code": "%%"})["matches"])
	assert.Equal(t, []any{}, client.Ask("complete_request", content{"code": "%%host\nstrings.ToU"})["matches"])
	client.Run("!mkdir 'my data'; touch mine")
	for code, want := range map[string][]any{
		"%VA": {"%vars"}, "%help strings.tolowers": {"ToLowerSpecial"}, "%cd m": {"my data/"}, "%env m": {},
		"!cat ./m": {"mine", "'my data/'"},
	} {
		assert.Equal(t, want, client.Ask("complete_request", content{"code": code})["matches"], code)
	}
	assert.Contains(t, client.Ask("complete_request", content{"code": "%time strings.ToU"})["matches"], "ToUpper")
	assert.Contains(t, client.Ask("inspect_request", content{"code": "%reset"})["data"].(content)["text/plain"], "drop every variable")

	for code, status := range map[string]string{
		"!ls": "complete", "%time for {": "incomplete", "%%host\nshow a": "incomplete", "%%host\nshow a\n": "complete", "1 +* )": "invalid",
	} {
		assert.Equal(t, status, client.Ask("is_complete_request", content{"code": code})["status"], code)
	}
}

func TestReadingStandardInputOpensAPrompt(t *testing.T) {
	_, client := start(t)
	answer := func(cell *kerneltest.Exchange, prompts int, line string) {
		cell.Until(func() bool { return len(cell.All("input_request")) == prompts })
		client.Send(protocol.Stdin, "input_reply", content{"value": line})
	}
	cell := client.Start("var a, b string\nfmt.Print(\"Names? \")\nfmt.Scan(&a, &b)\nb + a")
	answer(cell, 1, "Ada")
	assert.Equal(t, "Names? ", cell.Text(), "the question comes before its prompt")
	answer(cell, 2, "Gö unread")
	assert.Equal(t, "Names? GöAda", cell.Wait().Text())

	cell = client.Start("line, _ := bufio.NewReader(os.Stdin).ReadString('\\n')\nline")
	answer(cell, 1, "fresh words")
	assert.Equal(t, "fresh words\n", cell.Wait().Text())

	cell = client.Start("%%host\npassword Key:")
	answer(cell, 1, "secret")
	assert.Equal(t, "secret", cell.Wait().Text())
	assert.Equal(t, content{"prompt": "Key:", "password": true}, cell.All("input_request")[0])

	assert.Empty(t, client.Try("time.Sleep(200 * time.Millisecond)").All("input_request"))
}

func TestReadingInputFailsWhereNobodyCanBeAsked(t *testing.T) {
	_, client := start(t)
	reply := client.Ask("execute_request", content{"code": "var n int\nfmt.Scan(&n)\nn = 7", "allow_stdin": false})
	assert.Contains(t, reply["evalue"], "cannot prompt")
	assert.Equal(t, "done\n", client.Run("!cat; echo done"), "programs read an empty input")
}

func TestCommands(t *testing.T) {
	options := kerneltest.Options(t)
	_, client := startWith(t, options)
	folder, err := filepath.EvalSymlinks(options.Directory)
	require.NoError(t, err)
	folder = filepath.Join(folder, "a b")
	require.NoError(t, os.Mkdir(folder, 0o755))

	assert.Equal(t, "one\ntwo\n3", client.Run("x := 3\nfmt.Println(\"one\")\n!echo two\nx"))
	assert.Equal(t, folder+"\n"+folder+"\n", client.Run("%cd \"a b\"\n!pwd -P"))
	assert.Equal(t, "a=b c\nd\n", client.Run("%env ONE=a=b c\n%env MY_TOKEN 'd'\n%env ONE\n!echo $MY_TOKEN"))
	assert.Equal(t, "d\ne\n", client.Run("fmt.Println(os.Getenv(\"MY_TOKEN\"))\nos.Setenv(\"TWO\", \"e\")\n%env TWO"))
	assert.Regexp(t, `(?s)MY_PROXY=<hidden>\nMY_SITE=http://site/key@1\nMY_TOKEN=<hidden>\n`,
		client.Run("%env MY_PROXY=http://me:word@proxy\n%env MY_SITE=http://site/key@1\n%env"))
	assert.Regexp(t, `Name +Type +Value\nx +int +3\n`, client.Run("%vars"))
	assert.Regexp(t, `^Wall time \S+, CPU time \S+\n6$`, client.Run("%time for range 3 {\n\tx++\n}\nx"))
	assert.Regexp(t, `^a\n6Wall time`, client.Run("%%time\n!echo a\nx"))
	assert.Regexp(t, `(?s)!COMMAND.*%vars.*%%host +use the host`, client.Run("%help"))
	for name, want := range map[string]string{
		"strings.Fields": "splits", "strings.Builder.WriteString": "appends", "http.Server.Addr": "TCP address",
		"strings.Fields()": "splits", "%output": "[> FILE]",
	} {
		page := client.Try("%help " + name).Reply["payload"].([]any)[0].(content)
		assert.Contains(t, page["data"].(content)["text/plain"], want)
	}
	assert.Equal(t, "TEXT", client.Run("%%host\ndefine k text")+client.Run("strings.ToUpper(k)"))

	assert.Equal(t, "There are no variables.\n"+folder+"\na=b c\n1", client.Run("x++\n%reset\n%vars\n%cd\n%env ONE\nk := 1\nk"))
	assert.Contains(t, client.Fail("x"), "undefined: x")
}

func TestAFailedCommandNamesItsLineAndLosesNothing(t *testing.T) {
	_, client := start(t)
	client.Run("x := 1")
	for code, want := range map[string][]string{
		"x = 2\n%nosuch":          {"no command %nosuch", "line 2", "    %nosuch"},
		"x = 2\n%%host":           {"must be the first line"},
		"x = 2\n%vars all":        {"takes no arguments"},
		"!exit 3\nx = 2":          {"exit status 3", "line 1"},
		"!nosuchprogram":          {"write (!nosuchprogram)"},
		"%cd nowhere":             {"nowhere", "no such file"},
		"%env NO_SUCH_NAME":       {"NO_SUCH_NAME is not set"},
		"%env =x":                 {"name is missing"},
		"%help nosuch":            {"nothing is known"},
		"%time":                   {"needs a statement"},
		"!true\n\nnosuch()":       {"undefined: nosuch", "line 3"},
		"\n%%host\nclear\nbad me": {"line 4: no verb bad", "    bad me\n        ^\n"},
		"%%host\npanic broken":    {"broken"},
	} {
		traceback := client.Fail(code)
		for _, piece := range want {
			assert.Contains(t, traceback, piece, code)
		}
	}
	assert.Equal(t, "1", client.Run("x"))
}

func TestShutdownAnswersEveryoneAndEndsEveryProcess(t *testing.T) {
	s, client := start(t)
	processes := client.Run(kerneltest.ProcessIDs)
	running, queued := client.Start("%%host\nprint started\nhang").WaitFor("started"), client.Start("1")
	assert.True(t, s.Busy())

	assert.Equal(t, content{"status": "ok", "restart": true}, client.Send(protocol.Control, "shutdown_request", content{"restart": true}).Wait().Reply)
	assert.True(t, s.Wait())
	assert.Contains(t, running.Wait().Traceback(), "shut down")
	assert.Equal(t, "aborted", queued.Wait().Reply["status"])
	kerneltest.RequireEnded(t, processes)
}

func TestAWorkerThatCannotStartIsAnError(t *testing.T) {
	_, err := session.Start(session.Options{Command: []string{filepath.Join(t.TempDir(), "missing")}}, func(protocol.Message) {})
	require.ErrorContains(t, err, "starting the worker")

	_, client := startWith(t, session.Options{Command: []string{"/bin/sh", "-c", "sleep 0.1; exit 9"}})
	assert.Contains(t, client.Fail("1"), "exit status 9")
}
