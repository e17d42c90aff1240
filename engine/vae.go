package engine

import (
	"context"
	"errors"
	"fmt"
	"image"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/vae"
	"github.com/dopplernb/dopplernb/engine/picture"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// VAE turns pictures into a diffusion model's latents, and latents into pictures. Like a Model it is immutable and safe for
// concurrent use. Its tensors are [channels, height, width], and have the names of the diffusers modules that give them.
type VAE struct {
	// Config describes the VAE. Changing it changes nothing: that is what the option Config is for.
	Config VAEConfig

	model *Model // of a pictorial graph, so none of its methods for text may be called
}

// VAEConfig is a VAE's main figures.
type VAEConfig struct {
	Source       string // as given to LoadVAE
	Architecture string // such as "AutoencoderKL"
	Format       string // the types of the weights, the commonest first

	LatentChannels int
	Scale          int // the pixels along the side of one latent
	// Decode divides latents by ScalingFactor and adds ShiftFactor, as a diffusers pipeline does.
	ScalingFactor, ShiftFactor float64

	Parameters, WeightBytes int64
}

func wrapVAE(m *Model) *VAE {
	return &VAE{model: m, Config: VAEConfig{
		Source: m.Config.Source, Architecture: m.vae.Class, Format: m.Config.Format, LatentChannels: m.vae.Channels, Scale: m.vae.Scale,
		ScalingFactor: m.vae.Latents.Scaling, ShiftFactor: m.vae.Latents.Shift, Parameters: m.Config.Parameters, WeightBytes: m.Config.WeightBytes,
	}}
}

// vaeOptions lists the options that mean something to a VAE. Each still applies only to its own calls.
var vaeOptions = []string{
	"Backend", "RequireGPU", "Path", "Use", "Patch", "Add", "Config", "SetWeight", "Tiles", "Keep", "Tolerance", "OnProgress", "OnWarning", "Quiet",
}

func checkVAEOptions(options []Option) error {
	for _, o := range options {
		if o.apply != nil && !slices.Contains(vaeOptions, o.name) {
			return fmt.Errorf("the option %s does not apply to a VAE", o.name)
		}
	}
	return nil
}

var errEmptyVAE = errors.New("the VAE is empty: make it with LoadVAE")

// begin is Model.begin. If it succeeds, v.model.leave must follow.
func (v *VAE) begin(in call, options []Option) (*settings, error) {
	if v == nil || v.model == nil {
		return nil, errEmptyVAE
	}
	if err := checkVAEOptions(options); err != nil {
		return nil, err
	}
	return v.model.begin(in, options)
}

// With returns a variant of the VAE, which is itself unchanged. It takes Backend, RequireGPU, Path, Use, Patch, Add, Config and SetWeight.
// A patch is given the whole tensor, or one tile of it, and the vector of an Add has a value for each channel.
func (v *VAE) With(ctx context.Context, options ...Option) (*VAE, error) {
	if _, err := v.begin(inWith, options); err != nil {
		return nil, err
	}
	defer v.model.leave()
	m, err := v.model.With(ctx, options...)
	if err != nil {
		return nil, err
	}
	return wrapVAE(m), nil
}

// String describes the VAE in one line.
func (v *VAE) String() string { return v.model.String() }

// Close frees the VAE's memory, as Model.Close does.
func (v *VAE) Close() error { return v.model.Close() }

// Device describes the VAE's device.
func (v *VAE) Device() Device { return v.model.Device() }

// Names lists the tensors that can be traced and patched: the encoder's, then the decoder's.
func (v *VAE) Names() []string { return v.model.Names() }

// WeightNames lists the weights under diffusers' names, in the order of their first use.
func (v *VAE) WeightNames() []string { return v.model.WeightNames() }

// Weight returns a weight in diffusers' shape.
func (v *VAE) Weight(name string) (*tensor.Tensor, error) { return v.model.Weight(name) }

// Path returns the VAE's kernel path. Only a VAE on webgpu has one.
func (v *VAE) Path() (*KernelPath, error) { return v.model.Path() }

// KernelAt returns the kernel that computes a tensor, as Model.KernelAt does.
func (v *VAE) KernelAt(ctx context.Context, name string) (*Shader, error) {
	return v.model.KernelAt(ctx, name, PrefillPhase)
}

// Decode turns latents [C, H, W] or [1, C, H, W] into a picture. They are as a diffusion model gives them: Decode undoes
// their scale and shift. It takes Tiles.
func (v *VAE) Decode(ctx context.Context, latents *tensor.Tensor, options ...Option) (*picture.Picture, error) {
	decoded, err := v.convert(ctx, latents, options)
	if err != nil {
		return nil, err
	}
	return picture.FromTensor(decoded)
}

// Encode turns a picture into latents [C, H, W] that Decode takes: the mean of their distribution, scaled and shifted.
// A side that is no multiple of Config.Scale is first lengthened by repeating its last pixel. It takes Tiles.
func (v *VAE) Encode(ctx context.Context, source image.Image, options ...Option) (*tensor.Tensor, error) {
	return v.convert(ctx, source, options)
}

// convert runs the half of the VAE that takes an input.
func (v *VAE) convert(ctx context.Context, input any, options []Option) (*tensor.Tensor, error) {
	s, err := v.begin(inDecode, options)
	if err != nil {
		return nil, err
	}
	defer v.model.leave()
	h, from, err := v.accept(input)
	if err != nil {
		return nil, err
	}
	to, err := v.tiled(from, h, s, func(tile runner.Picture, progress func(float64)) (result runner.Picture, err error) {
		err = v.paint(ctx, h, runner.PictureWork{
			Picture: tile, Keep: []string{h.output}, Progress: progress, Warn: s.warn,
			Observe: func(_ string, p runner.Picture) error { result = p; return nil },
		})
		return result, err
	})
	if err != nil {
		return nil, err
	}
	if at := firstNotFinite(to); at != "" {
		return nil, fmt.Errorf("%s has %s: trace the VAE to find the first tensor that does", h.output, at)
	}
	return adopted(to.Planes(), to.Channels, to.Height, to.Width), nil
}

// half is the encoder or the decoder.
type half struct{ task, input, output string }

var (
	encoder = half{"encoding", vae.EncoderInput, vae.EncoderOutput}
	decoder = half{"decoding", vae.DecoderInput, vae.DecoderOutput}
)
