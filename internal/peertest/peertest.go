// Package peertest finds the other programs that tests hold our results against. They are too large for CI, so without
// them such a test is skipped, but not with DOPPLERNB_TEST_FULL=1.
package peertest

import (
	"os"
	"testing"
)

// Python returns an interpreter that has torch and transformers.
func Python(tb testing.TB) string {
	tb.Helper()
	return named(tb, "DOPPLERNB_TEST_PYTHON", "a Python that has torch and transformers")
}

// LlamaCpp returns the folder of llama.cpp's programs.
func LlamaCpp(tb testing.TB) string {
	tb.Helper()
	return named(tb, "DOPPLERNB_TEST_LLAMA_CPP", "the folder of llama.cpp's programs")
}

func named(tb testing.TB, variable, what string) string {
	tb.Helper()
	value := os.Getenv(variable)
	if value == "" {
		end := tb.Skipf
		if os.Getenv("DOPPLERNB_TEST_FULL") == "1" {
			end = tb.Fatalf
		}
		end("set %s to %s, or run `make test-full`, which installs it", variable, what)
	}
	return value
}
