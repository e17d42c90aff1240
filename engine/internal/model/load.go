package model

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	_ "github.com/dopplernb/dopplernb/engine/internal/arch/families" // the code of the presets
	"github.com/dopplernb/dopplernb/engine/internal/arch/vae"
	"github.com/dopplernb/dopplernb/engine/internal/arch/vae/demo"
	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/gguf"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/hub"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Kind is a way to find a model's files and to describe them.
type Kind struct {
	name  string
	open  func(ctx context.Context, source string, v *Variant) (*files, error)
	build func(arch.Source) (*arch.Model, error)
}

// The kinds of model that can be loaded.
var (
	Transformer = &Kind{"transformer", openTransformer, arch.Build}
	VAE         = &Kind{"VAE", openVAE, vae.Build}
)

// Load readies a model of the variant's kind on a device.
func Load(ctx context.Context, source string, v Variant) (*Model, error) {
	// The device comes up while the files are read. If it fails, the model's own attempt says why.
	go func(choice device.Choice) { _, _ = choice.Open() }(v.Choice)
	files, err := v.Kind.open(ctx, source, &v)
	if err != nil {
		return nil, err
	}
	defer files.release()
	for _, warning := range files.Warnings {
		v.Warn(warning)
	}
	if err := v.attachOwn(files.Checkpoint); err != nil {
		return nil, fmt.Errorf("loading %s: %w", source, err)
	}
	held := &holdings{files: files, pools: map[backend.Device]*runner.Pool{}}
	f := &family{name: source, holdings: held}
	stop := runner.Watch(f, held.close)
	free := func() {
		stop()
		held.close()
	}
	m, err := f.derive(ctx, nil, v)
	if err == nil {
		err = m.pin(ctx)
	}
	if err != nil {
		free()
		return nil, fmt.Errorf("loading %s: %w", source, err)
	}
	m.free = free
	return m, nil
}

// Fetch returns the local path of a source, after any download.
func (v *Variant) Fetch(ctx context.Context, source string, options checkpoint.Options) (string, error) {
	options.Progress = func(p hub.Progress) {
		v.Report(runner.Progress{Task: p.File, Unit: "bytes", Done: p.Done, Total: p.Total})
	}
	options.Warn = v.Warn
	return checkpoint.Fetch(ctx, source, options)
}

func openTransformer(ctx context.Context, source string, v *Variant) (*files, error) {
	accept := func(config []byte) error {
		return arch.Accept(arch.Source{Config: config, Overrides: v.Overrides, Family: v.Family, Preset: v.Preset})
	}
	path, err := v.Fetch(ctx, source, checkpoint.Options{Accept: accept})
	if err != nil {
		return nil, err
	}
	return shareFiles(stamp(path), func() (*files, error) {
		c, err := checkpoint.Open(path)
		if err != nil {
			return nil, err
		}
		pooling, err := arch.ReadPooling(c.Path)
		if err != nil {
			_ = c.Close() // the other error is the one to report
			return nil, err
		}
		return &files{Checkpoint: c, pooling: pooling}, nil
	})
}

func openVAE(ctx context.Context, source string, v *Variant) (*files, error) {
	if source == "demo" {
		return shareFiles(source, func() (*files, error) {
			set, err := weights.Parse(source, demo.Weights)
			return &files{Checkpoint: &checkpoint.Checkpoint{Path: source, Config: demo.Config, Weights: set}}, err
		})
	}
	accept := func(config []byte) error { return vae.Accept(config, v.Overrides) }
	path, err := v.Fetch(ctx, source, checkpoint.Options{Subfolder: "vae", Accept: accept})
	if err != nil {
		return nil, err
	}
	return shareFiles("VAE "+stamp(path), func() (*files, error) { return readVAE(path) })
}

func readVAE(path string) (*files, error) {
	if info, err := os.Stat(path); err != nil || info.IsDir() || filepath.Ext(path) == ".json" || gguf.Is(path) {
		c, err := checkpoint.Open(path)
		if err != nil {
			return nil, err
		}
		c.Manifest = nil // its execution steps are not the VAE's
		return &files{Checkpoint: c}, nil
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
	return &files{Checkpoint: c}, nil
}
