package model

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/internal/paths"
)

type adapter struct {
	id     int64
	source string
	scale  float64
	own    bool // it lies beside the model's weights, and nobody asked for it

	// These are nil until a model is made with it. The model's own adapter, and one of Doppler's, have no text.
	read *arch.Adapter
	text *checkpoint.Text
}

var errNoAdapter = errors.New("the model has no adapter: attach one with LoRA first")

// Attach adds a LoRA adapter, which is read when a model is made with it.
func (r *Recipe) Attach(source string) {
	r.adapters = append(slices.Clip(r.adapters), adapter{id: serial.Add(1), source: source, scale: 1})
}

// AttachMade adds an adapter that has no files.
func (r *Recipe) AttachMade(made *arch.Adapter) {
	r.adapters = append(slices.Clip(r.adapters), adapter{id: serial.Add(1), scale: 1, read: made})
}

// ScaleAdapter sets the strength of the last adapter; zero removes it.
func (r *Recipe) ScaleAdapter(scale float64) error {
	last := len(r.adapters) - 1
	switch {
	case math.IsNaN(scale) || math.IsInf(scale, 0):
		return fmt.Errorf("got %v, but it must be finite", scale)
	case last < 0 && r.loaded:
		return errNoAdapter
	case last < 0:
		r.ownScale = &scale
	case scale == 0:
		r.adapters = r.adapters[:last]
	default:
		r.adapters = slices.Clone(r.adapters)
		r.adapters[last].scale = scale
	}
	return nil
}

// attachOwn puts first the adapter that lies beside a model's weights, which transformers applies too.
func (v *Variant) attachOwn(c *checkpoint.Checkpoint) error {
	v.loaded = true
	folder, err := c.OwnAdapter()
	if err != nil {
		v.Warn(err.Error())
	}
	own := adapter{id: serial.Add(1), source: folder, scale: 1, own: true}
	switch {
	case folder == "" && v.ownScale != nil:
		return fmt.Errorf("LoRAScale: %w", errNoAdapter)
	case folder == "":
		return nil
	case v.ownScale != nil:
		own.scale = *v.ownScale
	default:
		v.Warn(folder + " holds a LoRA adapter beside its weights, which is applied, as transformers does; " +
			"if they have it merged in already, load them with LoRAScale(0)")
	}
	if own.scale == 0 {
		return nil
	}
	if own.read, err = arch.ReadAdapter(folder); err != nil {
		return fmt.Errorf("%w; LoRAScale(0) loads the weights without it", err)
	}
	v.adapters = slices.Concat([]adapter{own}, v.adapters)
	return nil
}

// readAdapters reads those that no parent has. Asking for the model's own adapter does not apply it twice.
func (v *Variant) readAdapters(ctx context.Context) error {
	var all []adapter
	for _, a := range v.adapters {
		if a.read == nil {
			if err := a.open(ctx, v); err != nil {
				return err
			}
			isCopy := func(b adapter) bool { return b.own && paths.Same(a.read.Folder, b.read.Folder) }
			all = slices.DeleteFunc(all, isCopy)
		}
		all = append(all, a)
	}
	v.adapters = all
	return nil
}

func (a *adapter) open(ctx context.Context, v *Variant) error {
	path, err := v.Fetch(ctx, a.source, checkpoint.Options{})
	if err != nil {
		return err
	}
	if a.read, err = arch.ReadAdapter(path); err != nil || a.read.Folder == "" {
		return err
	}
	a.text, err = checkpoint.ReadText(a.read.Folder)
	return err
}

// adapted returns the recipe's adapters for a build, and a checkpoint as it is with their tokenizers and templates.
func (r *Recipe) adapted(c *checkpoint.Checkpoint) ([]arch.ScaledAdapter, *checkpoint.Checkpoint, []string) {
	var scaled []arch.ScaledAdapter
	var warnings []string
	for _, a := range r.adapters {
		scaled = append(scaled, arch.ScaledAdapter{Adapter: a.read, Scale: a.scale})
		warnings = append(warnings, a.read.Warnings...)
		if a.text != nil {
			c = c.WithText(a.text)
			warnings = append(warnings, c.Warnings...)
		}
	}
	return scaled, c, warnings
}
