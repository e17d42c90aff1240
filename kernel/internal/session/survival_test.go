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
		"%%bash\necho started; sleep 600",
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
	assert.Equal(t, "10", client.Run("n"))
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

func TestAnExitInsideFlagOrLogEndsOnlyTheCell(t *testing.T) {
	_, client := start(t)
	client.Run(`kept := 7
		type fataler interface { Fatal(...any); Fatalf(string, ...any); Fatalln(...any) }
		type parser interface{ Parse([]string) error }
		type embedding struct{ *log.Logger }
		type holding struct{ fataler }
		func die[T fataler](logger T) { logger.Fatal("last words") }
		var logger fataler = log.New(os.Stderr, "", 0)
		set := flag.NewFlagSet("mine", flag.ExitOnError)
		steps := set.Int("steps", 1, "")
		bad := []string{"-nosuch"}`)
	for _, code := range []string{
		`logger.Fatal("last ", "words")`,
		`logger.Fatalf("last %s", "words")`,
		`logger.Fatalln("last", "words")`,
		`bound := logger.Fatal; bound("last words")`,
		`fataler.Fatal(logger, "last words")`,
		`defer logger.Fatal("last words")`,
		`go logger.Fatal("last words"); select {}`,
		`fataler(embedding{log.Default()}).Fatal("last words")`,
		`fataler(struct{ *log.Logger }{log.Default()}).Fatal("last words")`,
		`fataler(holding{logger}).Fatal("last words")`,
		`die(logger)`,
		`die(log.Default())`,
	} {
		cell := client.Try(code)
		assert.Equal(t, "exit status 1", cell.Reply["evalue"], code)
		assert.Contains(t, cell.Text(), "last words\n", code)
	}
	for _, code := range []string{
		`set.Parse(bad)`,
		`parser(set).Parse(bad)`,
		`parse := set.Parse; parse(bad)`,
		`flag.CommandLine.Parse(bad)`,
		`os.Args = append(os.Args, bad...); flag.Parse()`,
	} {
		cell := client.Try(code)
		assert.Equal(t, "exit status 2", cell.Reply["evalue"], code)
		assert.Contains(t, cell.Text(), "flag provided but not defined: -nosuch", code)
	}
	assert.Contains(t, client.Run(`set.Parse([]string{"-h"}); kept = 0`), "Usage of mine")
	assert.Equal(t, "7 3 true\n", client.Run(`parser(set).Parse([]string{"-steps=3"})
		fmt.Println(kept, *steps, set.ErrorHandling() == flag.ExitOnError)`))
}

func TestACellThatDefinesFlagsRunsAgain(t *testing.T) {
	_, client := start(t)
	client.Run(`other := flag.String("other", "a", "stays")`)
	for _, steps := range []string{"3", "4"} {
		client.Run(`n := flag.Int("n", ` + steps + `, "steps"); var on bool; flag.BoolVar(&on, "on", false, "")`)
		assert.Equal(t, steps+" true b\n", client.Run("%% -on -other b\nfmt.Println(*n, on, *other)"))
	}
	assert.Equal(t, "n=4 on=false other=a ",
		client.Run(`flag.VisitAll(func(f *flag.Flag) { fmt.Print(f.Name, "=", f.DefValue, " ") })`))
}

func TestCellsDoNotSeeTheWorkersArguments(t *testing.T) {
	_, client := start(t)
	assert.Equal(t, "1", client.Run("len(os.Args)"))
}

func TestClosedStreamsAreOpenInTheNextCell(t *testing.T) {
	_, client := start(t)
	client.Run(`held := log.New(os.Stdout, "", 0)`)
	for _, code := range []string{
		`os.Stdout.Close(); os.Stderr.Close(); os.Stdin.Close(); file, _ := os.Create("opened next")`,
		`os.Stdout, _ = os.Create("mine"); os.Stderr = os.Stdout; os.Stdout.Close()`,
		`os.Stdout, os.Stderr, os.Stdin = nil, nil, nil`,
	} {
		client.Run(code)
		client.Run("runtime.GC()") // no finalizer may close what was mended
		printed := client.Run("fmt.Print(1); held.Print(2); log.SetFlags(0); log.Print(3); println(4)\n!echo 5")
		assert.Equal(t, "12\n3\n4\n5\n", printed, code)
		assert.Equal(t, "true", client.Run("_, err := os.Stdin.Stat(); err == nil"), code)
	}
	assert.Equal(t, "own", client.Run("file.WriteString(\"own\");\n!cat 'opened next'"))

	client.Run(`screen := os.Stdout; os.Stdout = file`)
	assert.Empty(t, client.Run(`fmt.Print("redirected")`), "an open file of the user's stays in place")
}
