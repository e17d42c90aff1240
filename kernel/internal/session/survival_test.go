package session_test

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/kerneltest"
	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

func TestStopEndsACellAndKeepsTheVariables(t *testing.T) {
	_, client := start(t)
	client.Run("n := 0\nnext := func() int { n++; return n }")
	const started = "fmt.Print(\"started\")\n"
	cells := []string{
		started + "for {}",
		started + "for { fmt.Println(\"flood\") }",
		started + "time.Sleep(time.Hour)",
		started + "<-make(chan int)",
		started + "var s string\nfmt.Scan(&s)",
		started + "exec.Command(\"sleep\", \"600\").Run()",
		"!echo started; sleep 600",
		"!trap '' INT; echo started; sleep 600",
		"%%host\nprint started\nwait",
	}
	for _, code := range cells {
		if code[0] != '%' {
			code += "\nn = -100"
		}
		cell := client.Start(code).WaitFor("started")
		queued := client.Start("n = -100")
		assert.Equal(t, "ok", client.Send(protocol.Control, "interrupt_request", content{}).Wait().Reply["status"])
		assert.Equal(t, "Interrupted", cell.Wait().Reply["ename"], code)
		assert.Equal(t, "aborted", queued.Wait().Reply["status"], code)
		client.Run("next()")
	}
	assert.Equal(t, "9", client.Run("n"))
}

func TestStopBetweenCellsEndsBackgroundGoroutines(t *testing.T) {
	s, client := start(t)
	background := client.Try("go func() {\n\tdefer fmt.Print(\"ended\")\n\tfor { time.Sleep(time.Millisecond) }\n}()")
	s.Interrupt()
	background.WaitFor("ended")
	assert.Equal(t, "2", client.Run("1 + 1"))
}

func TestACellThatIgnoresStopLosesItsWorkerAfterTheGraceTime(t *testing.T) {
	options := kerneltest.Options(t)
	options.Grace = 200 * time.Millisecond
	s, client := startWith(t, options)
	processes := client.Run(kerneltest.ProcessIDs)
	cell := client.Start("%%host\nprint started\nhang").WaitFor("started")
	s.Interrupt()
	assert.Regexp(t, "did not stop within 200ms.*\nAll variables and definitions are gone", cell.Wait().Traceback())
	kerneltest.RequireEnded(t, processes)
	assert.Equal(t, "2", client.Run("1 + 1"))
}

func TestACrashNamesItsCauseAndTheNextCellRuns(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	_, client := start(t)
	client.Run("%env KEPT=yes")
	for code, cause := range map[string]string{
		"new(sync.Mutex).Unlock()":     "fatal error: sync: unlock of unlocked mutex",
		"!kill -ABRT $PPID; sleep 600": "SIGABRT: abort",
		"!kill -KILL $PPID":            "ran out of memory",
	} {
		cell := client.Try("x := 1\nfmt.Println(\"before\")\n" + code)
		assert.Equal(t, "WorkerDied", cell.Reply["ename"], code)
		assert.Contains(t, cell.Reply["evalue"], cause)
		assert.Contains(t, cell.Traceback(), "variables and definitions are gone")
		assert.Contains(t, cell.Text(), "before\n")
		assert.NotContains(t, cell.Text(), "goroutine", "the runtime's dump stays out of the notebook")
		if path := regexp.MustCompile(`\S+\.log`).FindString(cell.Traceback()); code != "!kill -KILL $PPID" {
			report, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Contains(t, string(report), "goroutine")
		}
		assert.Contains(t, client.Fail("x"), "undefined: x")
		assert.Equal(t, "yes\n", client.Run("%env KEPT"))
	}
}

func TestADeathBetweenCellsIsReportedByTheNextCell(t *testing.T) {
	_, client := start(t)
	processes := client.Run(kerneltest.ProcessIDs)
	worker, err := strconv.Atoi(strings.Fields(processes)[1])
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(worker, syscall.SIGKILL))
	kerneltest.RequireEnded(t, processes)
	client.Ask("complete_request", content{"code": "fmt."}) // it starts a new worker, and must not swallow the news
	assert.Regexp(t, "^Since the last cell, .*killed.*\nAll variables and definitions are gone.\n2$", client.Run("1 + 1"))
	assert.Equal(t, "2", client.Run("1 + 1"))
}
