// Package link is what a supervisor and its worker process say to each other:
// JSON values over two pipes, while printed output takes pipes of its own.
package link

import "encoding/json"

// The worker's file descriptors after standard error, in the order of exec.Cmd.ExtraFiles.
const (
	RequestsDescriptor = 3 + iota
	EventsDescriptor
	CrashDescriptor
)

// Kind says what a Request or an Event is.
type Kind string

// The kinds of Request. Each of the first four is answered by a Done event.
const (
	Execute    Kind = "execute"
	Complete   Kind = "complete"
	Inspect    Kind = "inspect"
	IsComplete Kind = "is_complete"
	// Stop interrupts the running cell.
	Stop Kind = "stop"
	// StopBackground interrupts what finished cells left running.
	StopBackground Kind = "stop_background"
	// Answer carries the reply to a Prompt.
	Answer Kind = "answer"
	// Proceed says that an output event has taken its place after all earlier printing.
	Proceed Kind = "proceed"
)

// The kinds of Event. After any but Done the worker waits for Proceed.
const (
	Display Kind = "display"
	Result  Kind = "result"
	Clear   Kind = "clear"
	Prompt  Kind = "prompt"
	Replay  Kind = "replay"
	Done    Kind = "done"
)

// Request goes from the supervisor to the worker.
type Request struct {
	Kind Kind
	// Text is the code, an Answer's line, or in a Proceed why the event was refused.
	Text string `json:",omitempty"`
	// Cursor counts code points in Text.
	Cursor int `json:",omitempty"`
	// Count is the number by which errors name the cell.
	Count       int               `json:",omitempty"`
	AllowInput  bool              `json:",omitempty"`
	Expressions map[string]string `json:",omitempty"`
}

// Event goes from the worker to the supervisor.
type Event struct {
	Kind Kind

	// Data and Metadata are the MIME bundle of a Display or Result, and ID lets a later Display replace it.
	Data     map[string]json.RawMessage `json:",omitempty"`
	Metadata map[string]json.RawMessage `json:",omitempty"`
	ID       string                     `json:",omitempty"`

	Prompt   string `json:",omitempty"`
	Password bool   `json:",omitempty"`

	// Count is the cell whose output a Replay asks for, or zero for the last. With a File, it goes there.
	Count int    `json:",omitempty"`
	File  string `json:",omitempty"`

	// Reply holds the fields of the Jupyter reply that only the worker knows.
	Reply   map[string]any `json:",omitempty"`
	Failure *Failure       `json:",omitempty"`
	// Surroundings is set when a cell changed them.
	Surroundings *Surroundings `json:",omitempty"`
	// Reset asks for a new worker, in which Remainder is then run.
	Reset     bool   `json:",omitempty"`
	Remainder string `json:",omitempty"`
}

// Failure is a cell's error, spelled as Jupyter spells it.
type Failure struct {
	Name      string   `json:"ename"`
	Message   string   `json:"evalue"`
	Traceback []string `json:"traceback"`
}

// Surroundings are what a worker inherits from the one before it.
type Surroundings struct {
	Directory   string
	Environment []string
}
