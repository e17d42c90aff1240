package session

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dopplernb/dopplernb/kernel/internal/link"
	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

// A cell can fail before the rest of a "Run All" has arrived. The failure is
// reported once no request has come for settleTime, so that those are aborted too.
const settleTime = 30 * time.Millisecond

func (s *Session) execute(current *turn) (protocol.Content, error) {
	asked := struct {
		Code         string            `json:"code"`
		Silent       bool              `json:"silent"`
		StoreHistory bool              `json:"store_history"`
		Expressions  map[string]string `json:"user_expressions"`
		AllowStdin   bool              `json:"allow_stdin"`
		StopOnError  bool              `json:"stop_on_error"`
	}{StoreHistory: true, StopOnError: true}
	if err := json.Unmarshal(current.Content, &asked); err != nil {
		return nil, err
	}
	count := s.history.begin(asked.Code, asked.StoreHistory && !asked.Silent)
	run := link.Request{
		Kind: link.Execute, Text: asked.Code, Count: count, AllowInput: asked.AllowStdin, Expressions: asked.Expressions,
	}

	s.worker.pipes.Sync() // what was printed until now belongs to the cell before
	s.output.begin(current.Message, run, asked.Silent)
	if !asked.Silent {
		s.publish("execute_input", current.Message, protocol.Content{"code": asked.Code, "execution_count": count})
		if s.noticeDeath(); s.unreported != nil {
			s.output.print("stderr", []byte("Since the last cell, "+s.unreported.Message+"\nAll variables and definitions are gone.\n"))
			s.unreported = nil
		}
	}

	done := s.call(current, run)
	for done.Reset {
		s.retire()
		run.Text = done.Remainder
		done = s.call(current, run)
	}
	s.output.end()

	reply := protocol.Content{"execution_count": count, "payload": []any{}, "user_expressions": protocol.Content{}}
	maps.Copy(reply, done.Reply)
	// A Stop that comes too late for its cell still stops the ones behind it.
	if (done.Failure != nil || current.stop.Err() != nil) && asked.StopOnError && !asked.Silent {
		s.doomQueue()
	}
	if done.Failure != nil {
		maps.Copy(reply, errorReply(done.Failure))
		if !asked.Silent {
			s.output.failed(done.Failure)
			s.publish("error", current.Message, done.Failure)
		}
	}
	return reply, nil
}

func (s *Session) doomQueue() {
	for s.doomed = -1; s.doomed < len(s.queue); {
		s.doomed = len(s.queue)
		time.Sleep(settleTime)
	}
}

// query has the worker answer a question about code, which it does without running any.
func (s *Session) query(current *turn, kind link.Kind) (protocol.Content, error) {
	var asked struct {
		Code   string `json:"code"`
		Cursor *int   `json:"cursor_pos"`
	}
	if err := json.Unmarshal(current.Content, &asked); err != nil {
		return nil, err
	}
	cursor := utf8.RuneCountInString(asked.Code)
	if asked.Cursor != nil {
		cursor = max(0, min(cursor, *asked.Cursor))
	}
	done := s.call(current, link.Request{Kind: kind, Text: asked.Code, Cursor: cursor})
	if done.Failure != nil {
		if s.worker.retired {
			s.unreported = done.Failure
		}
		return errorReply(done.Failure), nil
	}
	return done.Reply, nil
}

// call sends the worker a request and waits for its end, or for the worker's.
func (s *Session) call(current *turn, asked link.Request) link.Event {
	worker, err := s.liveWorker()
	if err != nil {
		return link.Event{Failure: newFailure("WorkerDied", err.Error())}
	}
	worker.send(asked)
	stop := current.stop.Done()
	var overdue <-chan time.Time
	for {
		var failure *link.Failure
		select {
		case done := <-worker.done:
			if done.Surroundings != nil {
				s.surroundings = *done.Surroundings
			}
			return done
		case <-stop:
			worker.send(link.Request{Kind: link.Stop})
			stop, overdue = nil, time.After(s.options.Grace)
			continue
		case <-overdue:
			failure = newFailure("Interrupted", fmt.Sprintf("the cell did not stop within %v, so its process was ended", s.options.Grace), variablesGone)
		case <-s.life.Done():
			failure = newFailure("Interrupted", "the kernel was shut down")
		case <-worker.exited:
			failure = worker.witness.explain(worker.command.ProcessState)
		}
		s.retire()
		return link.Event{Failure: failure}
	}
}

// retire ends the worker for a reason that the user is being told.
func (s *Session) retire() {
	s.worker.retired = true
	s.worker.kill()
}

// noticeDeath keeps the cause for the next cell if the worker has died between requests.
func (s *Session) noticeDeath() {
	if !s.worker.alive() && !s.worker.retired {
		s.unreported = s.worker.witness.explain(s.worker.command.ProcessState)
		s.retire()
	}
}

// liveWorker returns the worker, and first starts one if there is none.
func (s *Session) liveWorker() (*process, error) {
	if s.worker != nil {
		if s.noticeDeath(); !s.worker.retired {
			return s.worker, nil
		}
	}
	worker, err := startProcess(s.options.Command, s.surroundings, s.output, s.relay)
	if err != nil {
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.worker = worker
	return worker, nil
}

// relay passes on what a worker shows or asks.
func (s *Session) relay(event link.Event) error {
	switch event.Kind {
	case link.Display:
		s.output.display(event)
	case link.Result:
		s.output.result(event, s.history.finish(plainForm(event)))
	case link.Clear:
		s.output.clear()
	case link.Prompt:
		s.output.flush()
		s.prompt(event)
	case link.Replay:
		return s.output.replay(event.Count, event.File)
	}
	return nil
}

func (s *Session) prompt(event link.Event) {
	s.mutex.Lock()
	current := s.current
	if current == nil {
		s.mutex.Unlock()
		return
	}
	question := protocol.New(s.id, protocol.Stdin, "input_request", current.Message, protocol.Content{"prompt": event.Prompt, "password": event.Password})
	current.prompt = question.ID
	s.mutex.Unlock()
	current.respond(question)
}

func (s *Session) acceptInput(message protocol.Message) {
	var answer struct{ Value string }
	if message.Type != "input_reply" || json.Unmarshal(message.Content, &answer) != nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.current == nil || s.current.prompt == "" {
		return
	}
	// A reply names the prompt, the cell or nothing, depending on the client. One to an older prompt is dropped.
	if parent := message.ParentID(); parent == "" || parent == s.current.prompt || parent == s.current.ID {
		s.current.prompt = ""
		s.worker.send(link.Request{Kind: link.Answer, Text: strings.TrimSuffix(answer.Value, "\n")})
	}
}
