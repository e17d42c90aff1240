package bindings

import (
	"errors"
	"fmt"
	"go/token"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/doppler"
	"github.com/dopplernb/dopplernb/bindings/internal/session"
	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/kernel/extension"
)

var wgslMagic = extension.Magic{
	Name: "wgsl", Arguments: "NAME", Summary: "compile the cell as a GPU kernel, into the variable NAME", Run: compileCell,
}

func compileCell(arguments, body string) error {
	name := strings.TrimSpace(arguments)
	if !token.IsIdentifier(name) {
		return fmt.Errorf("%%%%wgsl takes the name of a Go variable to hold the kernel, as in `%%%%wgsl k`, but got %q", name)
	}
	kernel, err := engine.Kernel(body)
	if fault, ok := errors.AsType[*engine.KernelError](err); ok {
		fault.Kernel = name
		if fault.Line > 0 {
			return &extension.LineError{Line: fault.Line, Column: fault.Column, Message: fault.Message}
		}
	}
	if err != nil {
		return err
	}
	return session.Host.Define(name, &doppler.Shader{Shader: kernel.Named(name)})
}
