// Package gputest lets a test ask for the current WebGPU runtime, in a package whose other tests take the linked one.
package gputest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

const (
	runtimeVariable = "DOPPLERNB_RUNTIME"
	libraryVariable = "DOPPLERNB_RUNTIME_LIBRARY"
)

// OnCurrent reports whether this process is on the current runtime. If it is not, OnCurrent has run the test
// in another process that is, and passed on the result, since a process keeps its first runtime. So a test begins:
//
//	if !gputest.OnCurrent(t) {
//		return
//	}
func OnCurrent(t *testing.T) bool {
	t.Helper()
	library := Library(t)
	if os.Getenv(runtimeVariable) == "current" && os.Getenv(libraryVariable) == library {
		return true
	}
	Rerun(t, runtimeVariable+"=current", libraryVariable+"="+library)
	return false
}

// Rerun runs a test again in a new process, with more environment variables, and takes that one's result for its own.
func Rerun(t *testing.T, environment ...string) {
	t.Helper()
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	command := exec.CommandContext(t.Context(), program, "-test.v", "-test.run="+pattern)
	if deadline, ok := t.Deadline(); ok {
		command.Args = append(command.Args, "-test.timeout="+time.Until(deadline).String())
	}
	command.Env = append(os.Environ(), environment...)
	output, err := command.CombinedOutput()
	switch text := string(output); {
	case err == nil && strings.Contains(text, "--- PASS: "+t.Name()+" ("):
		t.Log(text)
	case err == nil && strings.Contains(text, "--- SKIP: "+t.Name()+" ("):
		t.Skip(text)
	default:
		t.Fatalf("with %s, it did not pass (%v):\n%s", strings.Join(environment, " "), err, text)
	}
}

// Library is the current runtime's file: the one that the variable names, or else the one that `make build` made.
// Without one the test is skipped, or in CI fails.
func Library(tb testing.TB) string {
	tb.Helper()
	if file := os.Getenv(libraryVariable); file != "" {
		return file
	}
	for _, name := range []string{"libdopplernb_wgpu.so", "libdopplernb_wgpu.dylib"} {
		if file := filepath.Join(root, "bin", name); exists(file) {
			return file
		}
	}
	const missing = "the current WebGPU runtime is not built: run `make library`, or name its file in " + libraryVariable
	if os.Getenv("CI") == "" {
		tb.Skip(missing)
	}
	tb.Fatal(missing)
	return ""
}

// root is the checkout's, found before any test changes the working folder.
var root = func() string {
	folder, _ := os.Getwd() // without it there is no library to be found, which Library reports
	for folder != filepath.Dir(folder) && !exists(filepath.Join(folder, "go.mod")) {
		folder = filepath.Dir(folder)
	}
	return folder
}()

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}
