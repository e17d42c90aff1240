// Package kerneltest gives tests a real worker process with a small fake
// extension, and a Jupyter client that works over any transport.
package kerneltest

import (
	"fmt"
	"math"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/dopplernb/dopplernb/kernel/display"
	"github.com/dopplernb/dopplernb/kernel/extension"
	"github.com/dopplernb/dopplernb/kernel/internal/session"
	"github.com/dopplernb/dopplernb/kernel/internal/worker"
)

const workerArgument = "be-a-worker"

// Main is the TestMain of a package whose tests start sessions: the test binary is their worker too.
func Main(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == workerArgument {
		panic(worker.Main(fake))
	}
	m.Run()
}

// Options start workers in a new folder, which also takes their temporary files.
func Options(t *testing.T) session.Options {
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	// Without halt_on_error a race in a worker would only be text in some cell.
	return session.Options{Command: []string{binary, workerArgument}, Directory: t.TempDir(), Environment: []string{"GORACE=halt_on_error=1"}}
}

// fake has one magic, %%host, each line of whose body is a verb that uses the Host, and its text.
// It renders a complex number as HTML, a rune as nothing, and a lock only once that is free.
func fake(host extension.Host) extension.Extension {
	run := func(_, body string) error {
		for index, line := range strings.Split(strings.TrimSuffix(body, "\n"), "\n") {
			verb, text, _ := strings.Cut(line, " ")
			if err := act(host, verb, text); err != nil {
				return fmt.Errorf("host: %w", &extension.LineError{Line: index + 1, Column: len(verb) + 2, Message: err.Error()})
			}
		}
		return nil
	}
	render := func(value any) (display.Bundle, bool) {
		switch value := value.(type) {
		case *sync.RWMutex:
			fmt.Print("drawing")
			value.RLock()
			defer value.RUnlock()
			host.Clear()
			return display.Text("late"), true
		case complex128:
			return display.HTML("<i>complex</i>", "complex"), true
		case rune:
			return display.Bundle{}, true
		}
		return display.Bundle{}, false
	}
	return extension.Extension{Magics: []extension.Magic{{Name: "host", Summary: "use the host", Run: run}}, Render: render}
}

func act(host extension.Host, verb, text string) error {
	name, rest, _ := strings.Cut(text, " ")
	switch verb {
	case "print":
		fmt.Print(text)
	case "show":
		host.Show(text)
	case "nan":
		host.Show(display.Bundle{Data: map[string]any{"application/json": math.NaN()}})
	case "update":
		host.Update(name, rest)
	case "clear":
		host.Clear()
	case "define":
		return host.Define(name, rest)
	case "password":
		line, err := host.Input(text, true)
		fmt.Print(line)
		return err
	case "wait":
		<-host.Context().Done()
		return host.Context().Err()
	case "hang":
		select {}
	case "panic":
		panic(text)
	default:
		return fmt.Errorf("no verb %s", verb)
	}
	return nil
}
