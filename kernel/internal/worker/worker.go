// Package worker is the process that runs cells. It owns the interpreter and
// whatever cells load, takes requests from its supervisor, and ends with it.
package worker

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/dopplernb/dopplernb/kernel/extension"
	"github.com/dopplernb/dopplernb/kernel/internal/cell"
	"github.com/dopplernb/dopplernb/kernel/internal/link"
)

// wakeDelay lets the interpreter see a Stop before the cell's blocked calls fail, or the cell would run on past them.
const wakeDelay = 50 * time.Millisecond

type worker struct {
	cells     *cell.Session
	extension extension.Extension
	stdin     *standardInput
	outputs   []*standardOutput
	// program is os.Args[0], whatever cells do to that.
	program string
	// flagsBefore has the earlier values of the flags that the last %% changed.
	flagsBefore map[*flag.Flag]string

	// sending keeps an event and the wait for its Proceed together.
	sending sync.Mutex
	events  *json.Encoder
	proceed chan string

	// asking has room for one token, held while a prompt is open.
	asking  chan struct{}
	answers chan string

	// showResult receives the values of last expressions. Only the running cell's goroutine uses it.
	showResult func(any)

	mutex sync.Mutex
	// background is the parent of every cell's context since the last StopBackground.
	background     context.Context
	stopBackground context.CancelFunc
	running        *job
}

// job is a request that is answered by a Done event.
type job struct {
	link.Request
	context context.Context
	stop    context.CancelCauseFunc
	// finished is closed when the request has been answered.
	finished chan struct{}
}

// Main serves the supervisor that started this process. It returns only if it cannot begin.
// The factory may be nil, for cells of plain Go.
func Main(factory extension.Factory) error {
	requests, events, err := connect()
	if err != nil {
		return err
	}
	// Stop sends SIGINT to the whole process group, and SIGPIPE from a dead supervisor would end the worker
	// before it had ended its children. A handler, unlike ignoring them, is not inherited by those.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGPIPE)

	w := &worker{
		events: json.NewEncoder(events), proceed: make(chan string, 1),
		asking: make(chan struct{}, 1), answers: make(chan string, 1),
	}
	w.background, w.stopBackground = context.WithCancel(context.Background())
	w.program = os.Args[0]
	os.Args = os.Args[:1:1]                                         // the others are the kernel's business, and a cell would parse them as its own
	flag.CommandLine = flag.NewFlagSet(w.program, flag.ExitOnError) // without those that linked packages define
	flag.CommandLine.Usage = func() { flag.Usage() }
	if err := w.protectStreams(); err != nil {
		return err
	}
	jobs := make(chan *job, 1)
	go w.listen(requests, jobs)
	if factory != nil {
		w.extension = factory(w)
	}
	w.cells, err = cell.New(cell.Options{
		Packages: w.extension.Packages, Show: func(value any) { w.showResult(value) }, Suggest: w.extension.Suggest,
	})
	if err != nil {
		return err
	}
	for {
		next := <-jobs
		done := w.serve(next)
		done.Kind = link.Done
		w.mutex.Lock()
		w.running = nil
		w.mutex.Unlock()
		close(next.finished)
		_ = w.send(done) // it is never refused
	}
}

// connect opens the pipes that the supervisor left open, and keeps them from the programs that cells start.
func connect() (requests, events *os.File, err error) {
	var files []*os.File
	for _, descriptor := range []int{link.RequestsDescriptor, link.EventsDescriptor, link.CrashDescriptor} {
		var status syscall.Stat_t
		if syscall.Fstat(descriptor, &status) != nil || status.Mode&syscall.S_IFMT != syscall.S_IFIFO || syscall.Getpgrp() != os.Getpid() {
			return nil, nil, errors.New("a worker is started by a kernel, not by hand")
		}
		syscall.CloseOnExec(descriptor)
		files = append(files, os.NewFile(uintptr(descriptor), "supervisor"))
	}
	defer files[2].Close() // the runtime keeps a duplicate
	return files[0], files[1], debug.SetCrashOutput(files[2], debug.CrashOptions{})
}

// listen handles requests at once, except for jobs, which it passes on.
func (w *worker) listen(requests *os.File, jobs chan<- *job) {
	decoder := json.NewDecoder(requests)
	for {
		var request link.Request
		if decoder.Decode(&request) != nil {
			signalGroup(syscall.SIGKILL) // the supervisor is gone, and nothing may outlive it
			return
		}
		switch request.Kind {
		case link.Proceed:
			w.proceed <- request.Text
		case link.Answer:
			select {
			case w.answers <- request.Text:
			default:
			}
		case link.Stop, link.StopBackground:
			w.stop(request.Kind)
		default:
			jobs <- w.accept(request)
		}
	}
}

// accept makes a request the running one before a Stop that follows it can be read.
func (w *worker) accept(request link.Request) *job {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	next := &job{Request: request, finished: make(chan struct{})}
	if request.Kind == link.Execute {
		next.context, next.stop = context.WithCancelCause(w.background)
		w.running = next
	}
	return next
}

func (w *worker) stop(kind link.Kind) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	switch {
	case w.running != nil:
		w.running.stop(nil)
	case kind == link.StopBackground:
		w.stopBackground()
		w.background, w.stopBackground = context.WithCancel(context.Background())
	}
}

// wakeWhenStopped ends the calls that a context cannot: waiting for input, or for another program.
// The function that it returns must be called when the cell ends, and keeps them from striking the next cell.
func (w *worker) wakeWhenStopped(running *job) (finish func()) {
	woken := make(chan struct{})
	cancel := context.AfterFunc(running.context, func() {
		defer close(woken)
		time.Sleep(wakeDelay)
		w.stdin.abort()
		signalGroup(syscall.SIGINT)
	})
	return func() {
		if !cancel() {
			<-woken
		}
	}
}

func (w *worker) serve(next *job) link.Event {
	switch next.Kind {
	case link.Complete:
		return link.Event{Reply: w.complete(next.Text, next.Cursor)}
	case link.Inspect:
		return link.Event{Reply: w.inspect(next.Text, next.Cursor)}
	case link.IsComplete:
		return link.Event{Reply: isComplete(next.Text)}
	default:
		return w.execute(next)
	}
}

// send returns when the event has its place in the output, so that nothing printed later can overtake it.
// It refuses what comes from a stopped cell after its end, which would land in another.
func (w *worker) send(event link.Event) error {
	w.sending.Lock()
	defer w.sending.Unlock()
	if cell.LeftBehind() { // under the lock, so that the cell's Done cannot come in between
		return context.Canceled
	}
	if w.events.Encode(event) != nil {
		signalGroup(syscall.SIGKILL)
	}
	if event.Kind == link.Done {
		return nil
	}
	if refusal := <-w.proceed; refusal != "" {
		return errors.New(refusal)
	}
	return nil
}

// signalGroup signals this process and every program that cells have started.
func signalGroup(signal syscall.Signal) {
	_ = syscall.Kill(0, signal) // a process may always signal its own group
}
