// Package sparse reads sparse autoencoders, as SAELens and Gemma Scope save them, into modules for a model.
package sparse

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/nn"
)

// Autoencoder is one that fits a tensor of a model.
type Autoencoder struct {
	Form
	Name    string // of the tensor
	Weights nn.Weights
}

// Load returns the autoencoder at a source. Of the variant it takes the listener, and overrides for the config.
func Load(ctx context.Context, m *model.Model, source string, v *model.Variant) (*Autoencoder, error) {
	// What the config rules out is refused before the weights are downloaded.
	choose := func(folder checkpoint.Folder) ([]string, error) {
		found, err := findFiles(folder)
		if err != nil {
			return nil, err
		}
		if found.config == "" {
			_, err = readPlan(m, found, v.Overrides)
			return []string{found.weights}, err
		}
		if err := folder.Peek(found.config); err != nil {
			return nil, err
		}
		_, err = readPlan(m, found, v.Overrides)
		return []string{found.config, found.weights}, err
	}
	path, err := v.Fetch(ctx, source, checkpoint.Options{Choose: choose})
	if err != nil {
		return nil, err
	}
	folder, err := listFolder(path)
	if err != nil {
		return nil, err
	}
	found, err := findFiles(folder)
	if err != nil {
		return nil, err
	}
	p, err := readPlan(m, found, v.Overrides)
	if err != nil {
		return nil, err
	}
	weights, err := p.readWeights(found.path(found.weights), v.Warn)
	if err != nil {
		return nil, err
	}
	for _, warning := range p.warnings {
		v.Warn(fmt.Sprintf("%s: %s", source, warning))
	}
	return &Autoencoder{Form: p.Form, Name: p.name, Weights: weights}, nil
}

// listFolder describes a local folder, or that of a file.
func listFolder(path string) (checkpoint.Folder, error) {
	folder := checkpoint.Folder{Path: path}
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		folder.Path, folder.Entry = filepath.Split(path)
	}
	entries, err := os.ReadDir(folder.Path)
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() {
			name += "/"
		}
		folder.Names = append(folder.Names, name)
	}
	return folder, err
}
