package engine

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/vae"
	"github.com/dopplernb/dopplernb/engine/internal/vae/demo"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const demoVAE = "demo"

// LoadVAE readies an AutoencoderKL, AutoencoderDC or AutoencoderTiny on a device, which it chooses as Load does.
// The source is a diffusers folder, a pipeline's folder, a Hugging Face id, of which only the VAE is downloaded,
// a single .safetensors file, an RDRR folder, or "demo" for the small VAE that is built in. It takes the options of VAE.With.
func LoadVAE(ctx context.Context, source string, options ...Option) (*VAE, error) {
	if err := checkVAEOptions(options); err != nil {
		return nil, err
	}
	m, err := load(ctx, source, options, func(s *settings) (*files, error) {
		if source == demoVAE {
			return shareFiles(demoVAE, openDemo)
		}
		path, err := s.fetch(ctx, source, checkpoint.Options{Subfolder: "vae", Accept: func(config []byte) error { return vae.Accept(config, s.overrides) }})
		if err != nil {
			return nil, err
		}
		return shareFiles("VAE "+stamp(path), func() (*files, error) { return openVAE(path) })
	})
	if err != nil {
		return nil, err
	}
	return wrapVAE(m), nil
}

func openDemo() (*files, error) {
	set, err := weights.Parse(demoVAE, demo.Weights)
	return &files{Checkpoint: &checkpoint.Checkpoint{Path: demoVAE, Config: demo.Config, Weights: set}, isVAE: true}, err
}

func openVAE(path string) (*files, error) {
	if filepath.Ext(path) != ".safetensors" {
		c, err := checkpoint.Open(path)
		if err != nil {
			return nil, err
		}
		c.Manifest = nil // its execution steps are not the VAE's
		return &files{Checkpoint: c, isVAE: true}, nil
	}
	set, err := weights.Open(path)
	if err != nil {
		return nil, err
	}
	// A single file may lie among other models' files, so a config beside it counts only if it is a VAE's.
	c := &checkpoint.Checkpoint{Path: path, Weights: set}
	if config, err := jsonfile.Bytes(filepath.Join(filepath.Dir(path), "config.json")); err == nil && vae.Describes(config) {
		c.Config = config
	}
	return &files{Checkpoint: c, isVAE: true}, nil
}

// buildVAEForm is buildForm for a VAE.
func (m *Model) buildVAEForm(key string, parent *Model) (*form, error) {
	if m.layerPipeline() != nil {
		return nil, fmt.Errorf("the kernel path %s has a layer pipeline, which a VAE cannot follow", m.path.ID)
	}
	source := vae.Source{Config: m.family.files.Config, Weights: m.family.files.Weights, Overrides: m.overrides, Replaced: map[string]*weights.Tensor{}}
	for name, given := range m.replaced {
		source.Replaced[name] = given.tensor
	}
	built, err := vae.Build(source)
	if err != nil {
		return nil, err
	}
	described := &arch.Model{Config: arch.Config{Name: built.Class}, Graph: built.Graph, Warnings: built.Warnings}
	for _, t := range built.Weights {
		described.Weights = append(described.Weights, arch.Weight{Name: t.Name, Tensor: t, Kind: arch.Matrix})
	}
	if err := m.review(described, parent); err != nil {
		return nil, err
	}
	f := newForm(key, described)
	f.vae = built
	return f, nil
}
