package cell_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/cell"
)

const patience = 30 * time.Second

// interrupt runs a cell and stops it once it has printed something.
func (n *notebook) interrupt(source string) *cell.Error {
	ctx, cancel := context.WithCancel(n.t.Context())
	n.printed()
	go func() {
		defer cancel()
		assert.Eventually(n.t, func() bool { return n.printed() != "" }, patience, time.Millisecond)
		time.Sleep(20 * time.Millisecond) // for the cell to get from printing to blocking
	}()
	failure := n.try(ctx, source)
	require.NotNil(n.t, failure)
	return failure
}

func TestStop(t *testing.T) {
	for _, blocked := range []string{
		"for {}", "for i := 0; ; i++ { _ = i }", "again: goto again", "time.Sleep(time.Hour)", "<-make(chan int)",
		"make(chan int) <- 1", "select {}", "for range make(chan int) {}", "var c chan int; select { case <-c: case c <- 1: }",
		"spin(60)", "for range func(yield func() bool) { for yield() {} } {}",
		"sort.Slice([]int{1, 2}, func(i, j int) bool { select {} })",
		"for { func() { defer func() { recover() }(); select {} }() }",
		"defer func() { for {} }(); select {}",
		"var group sync.WaitGroup; group.Add(1); go func() { defer group.Done(); for {} }(); group.Wait()",
		"var group sync.WaitGroup; group.Go(func() { time.Sleep(time.Hour) }); group.Wait()",
	} {
		t.Run(blocked, func(t *testing.T) {
			n := newNotebook(t)
			n.run("count := 0; add := func() int { count++; return count }; func spin(n int) { if n > 0 { spin(n - 1); spin(n - 1) } }")
			failure := n.interrupt("add(); fmt.Print(1)\n" + blocked + "\ncount = -100")
			assert.Equal(t, cell.Interrupted, failure.Name)
			assert.Equal(t, "2", n.run("add()"))
			assert.Empty(t, n.warnings.String())
		})
	}
}

func TestStopShowsTheLoopAndRunsDeferredCalls(t *testing.T) {
	n := newNotebook(t)
	n.run("var mutex sync.Mutex; cleaned := make(chan bool, 1)")
	failure := n.interrupt("mutex.Lock(); defer mutex.Unlock(); defer func() { cleaned <- true }(); fmt.Print(1)\nfor {\n}")
	assert.Equal(t, "interrupted\ncell 2, line 2\n    for {", report(failure))
	assert.Equal(t, "true", n.run("mutex.TryLock() && len(cleaned) == 1"))
}

func TestAbandonedCellDoesNotResume(t *testing.T) {
	n := newNotebook(t)
	n.run("var group sync.WaitGroup; group.Add(1); x := 1; ended := make(chan bool)")
	assert.Contains(t, n.interrupt("defer close(ended); fmt.Print(1); group.Wait(); x = 2").Message, "goes on in the background")
	assert.Equal(t, "1", n.run("group.Done(); <-ended; x"))
}

func TestGoroutinesStopWithTheirOwnCell(t *testing.T) {
	n := newNotebook(t)
	ctx, cancel := context.WithCancel(t.Context())
	require.Nil(t, n.try(ctx, "ticks := make(chan int); go func() { defer close(ticks); for { ticks <- 1 } }()"))
	assert.Equal(t, cell.Interrupted, n.interrupt("fmt.Print(1); select {}").Name)
	assert.Equal(t, "2", n.run("<-ticks + <-ticks"))
	cancel()
	n.run("for range ticks {}")
}

func TestStoppedIteratorDoesNotLookFinished(t *testing.T) {
	n := newNotebook(t)
	stopped := n.interrupt("next, _ := iter.Pull(slices.Values([]int{1, 2, 3})); next(); fmt.Print(1); select {}")
	assert.Equal(t, cell.Interrupted, stopped.Name)
	assert.Contains(t, n.fail("next()").Message, "the sequence was stopped")
}

func TestGoroutinePanics(t *testing.T) {
	for _, source := range []string{
		`go func() { panic("bg") }(); select {}`,
		`var group sync.WaitGroup; group.Add(1); go func() { defer group.Done(); panic("bg") }(); group.Wait()`,
		`var group sync.WaitGroup; group.Go(func() { panic("bg") }); group.Wait()`,
		`time.AfterFunc(0, func() { panic("bg") }); time.Sleep(time.Hour)`,
	} {
		n := newNotebook(t)
		n.run("x := 1")
		assert.Equal(t, "panic: bg [in a goroutine]\ncell 2, line 1, in a function literal\n    "+source, report(n.fail(source)))
		assert.Equal(t, "1", n.run("x"))
	}
}

func TestGoroutinePanicsAfterItsCell(t *testing.T) {
	n := newNotebook(t)
	n.run("start := make(chan []int); go func() { _ = (<-start)[0] }()", "close(start)")
	require.Eventually(t, func() bool { return strings.Contains(n.warnings.String(), "cell 1, line 1") }, patience, time.Millisecond)
	assert.Contains(t, n.warnings.String(), "index out of range [0] with length 0 [in a goroutine]")
}

func TestRecursion(t *testing.T) {
	n := newNotebook(t)
	assert.Equal(t, "10000", n.run("func depth(n int) int { if n == 0 { return 0 }; return 1 + depth(n-1) }; depth(10000)"))
	for _, source := range []string{
		"func f() { defer func() { recover() }(); f() }; f()",
		"type T int; func (t T) String() string { return fmt.Sprint(t) }; go T(0).String(); select {}",
	} {
		failure := n.fail(source)
		assert.Contains(t, failure.Message, "stack overflow")
		assert.Less(t, len(failure.Traceback), 8)
	}
	assert.Equal(t, "1", n.run("depth(1)"))
}
