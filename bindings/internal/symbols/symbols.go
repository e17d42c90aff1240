// Package symbols is package doppler as the cell interpreter needs it: its values, types and documentation.
// Run go generate here whenever the API of engine or doppler changes, or its documentation. It writes doppler's
// wrappers first, since the symbols are made from them.
package symbols

//go:generate go run github.com/dopplernb/dopplernb/internal/apigen ../../..
//go:generate go run github.com/dopplernb/dopplernb/kernel/internal/cell/bind github.com/dopplernb/dopplernb/bindings/doppler github.com/dopplernb/dopplernb/engine/nn
