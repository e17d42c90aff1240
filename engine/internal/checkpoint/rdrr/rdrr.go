// Package rdrr reads Doppler's model folders: a manifest, and shards of raw tensor bytes.
//
// Its three generations differ mostly in their execution steps, which are a kernel path and are read elsewhere.
package rdrr

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// ManifestFile is the file that makes a folder an RDRR model.
const ManifestFile = "manifest.json"

// Files returns the files that the manifest in folder needs beside it.
func Files(folder string) ([]string, error) {
	m, err := readManifest(folder)
	if err != nil {
		return nil, err
	}
	return m.files(), nil
}

// Open maps a model's shards and checks their hashes.
func Open(folder string) (*foreign.Model, error) {
	m, err := readManifest(folder)
	if err != nil {
		return nil, err
	}
	if m.TensorsFile != "" && len(m.Tensors) == 0 {
		if err := jsonfile.Read(filepath.Join(folder, m.TensorsFile), &m.Tensors); err != nil {
			return nil, err
		}
	}
	model := &foreign.Model{Weights: weights.NewSet(folder)}
	if err := m.load(folder, model); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", filepath.Join(folder, ManifestFile), err), model.Weights.Close())
	}
	return model, nil
}

func (m *manifest) load(folder string, model *foreign.Model) error {
	// What is refused for its settings is refused before gigabytes are hashed.
	if err := m.describe(model); err != nil {
		return err
	}
	if err := m.readTokenizer(folder, model); err != nil {
		model.TokenizerErr = fmt.Errorf("%s: %w", filepath.Join(folder, ManifestFile), err)
	}
	shards, err := m.mapShards(folder, model.Weights)
	if err != nil {
		return err
	}
	if err := m.readTensors(shards, model.Weights); err != nil {
		return err
	}
	return m.verify(shards)
}

// describe fills in the model's config, and leaves in Tensors only what that model uses.
func (m *manifest) describe(model *foreign.Model) error {
	if len(m.Tensors) == 0 {
		return errors.New("it lists no tensors")
	}
	if m.ModelType != "diffusion" {
		return m.describeText(model)
	}
	// Of a diffusion pipeline only the VAE can be run.
	if model.Config = m.Config.Diffusion.Components["vae"].Config; model.Config == nil {
		return errors.New("it is a diffusion model without config.diffusion.components.vae.config")
	}
	tensors := map[string]tensor{}
	for name, t := range m.Tensors {
		if rest, ok := strings.CutPrefix(name, "vae."); ok {
			tensors[rest] = t
		}
	}
	m.Tensors, m.Tokenizer = tensors, nil
	return nil
}

// files puts the shards last, so that a cached model that has them has everything.
func (m *manifest) files() []string {
	names := []string{m.TensorsFile}
	if m.Tokenizer != nil {
		names = append(names, m.Tokenizer.File)
	}
	for _, s := range m.Shards {
		names = append(names, s.Filename)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
