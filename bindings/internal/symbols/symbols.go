// Package symbols is package doppler as the cell interpreter needs it: its values, types and documentation.
// Run go generate here whenever the API that cells see changes.
package symbols

//go:generate go run github.com/dopplernb/dopplernb/kernel/internal/cell/bind github.com/dopplernb/dopplernb/bindings/doppler
