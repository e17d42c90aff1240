// Package kernel is a Jupyter kernel for Go, which knows nothing of models.
//
// It runs as two processes. Connect, Server and Run are the three ways to be the supervisor, which talks to clients.
// Work is the worker, which runs the cells; what they gain besides plain Go comes through package extension.
package kernel

import (
	"github.com/dopplernb/dopplernb/kernel/extension"
	"github.com/dopplernb/dopplernb/kernel/internal/session"
	"github.com/dopplernb/dopplernb/kernel/internal/spec"
	"github.com/dopplernb/dopplernb/kernel/internal/worker"
)

// DisplayName is what Jupyter's menus call the kernel.
const DisplayName = spec.DisplayName

// Worker is a program that calls Work, and its arguments. A session starts it again after a crash.
type Worker []string

// Work runs cells for the supervisor that started this process, and returns only if it cannot begin.
// The factory may be nil, for cells of plain Go.
func Work(factory extension.Factory) error { return worker.Main(factory) }

// Version is the version that the Go toolchain stamped on this binary.
func Version() string { return session.Version() }

// Install has Jupyter start `binary kernel -f CONNECTION_FILE`, and returns the folder that says so.
// That is under prefix, or the current user's if prefix is empty.
func Install(binary, prefix string) (folder string, err error) {
	return spec.Install(binary, prefix, nil)
}

// InstallWith is Install for a kernel that needs some environment variables, which Jupyter then sets.
func InstallWith(binary, prefix string, environment map[string]string) (folder string, err error) {
	return spec.Install(binary, prefix, environment)
}

// Installed returns the folder in which Jupyter would find the kernel, and the binary that it would start.
func Installed() (folder, binary string, err error) { return spec.Find() }
