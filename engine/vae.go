package engine

import (
	"context"
	"image"

	"github.com/dopplernb/dopplernb/engine/internal/autoencoder"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
	"github.com/dopplernb/dopplernb/engine/picture"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// VAE turns pictures into a diffusion model's latents, and latents into pictures. Like a Model it is immutable and safe
// for concurrent use. Its tensors are [channels, height, width], and have the names of the diffusers modules that give
// them. A notebook shows it as a card.
type VAE struct {
	// Config holds the VAE's figures: LatentChannels, Scale and the rest.
	// Changing it changes nothing: that is what the option Config is for.
	Config VAEConfig

	model *model.Model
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

func wrapVAE(m *model.Model, err error) (*VAE, error) {
	if err != nil {
		return nil, err
	}
	config := VAEConfig{
		Source: m.Source, Architecture: m.Name, LatentChannels: m.Latents.Channels, Scale: m.Latents.Scale,
		ScalingFactor: m.Latents.Scaling, ShiftFactor: m.Latents.Shift,
	}
	config.Parameters, config.WeightBytes, config.Format = m.Size()
	return &VAE{Config: config, model: m}, nil
}

// LoadVAE readies an AutoencoderKL, AutoencoderDC or AutoencoderTiny on a device, which it chooses as Load does.
// The source is a diffusers folder, a pipeline's folder, a Hugging Face id, of which only the VAE is downloaded,
// a single .safetensors file, an RDRR folder, or "demo" for the small VAE that is built in.
func LoadVAE(ctx context.Context, source string, options ...Option) (*VAE, error) {
	return wrapVAE(load(ctx, model.VAE, source, "LoadVAE", options))
}

// With returns a variant of the VAE, which is itself unchanged. The two share their weights where they can.
func (v *VAE) With(ctx context.Context, options ...Option) (*VAE, error) {
	return wrapVAE(within(v, "VAE.With", options, func(s *call.Settings) (*model.Model, error) {
		return v.model.With(ctx, s.Variant)
	}))
}

// String describes the VAE in one line.
func (v *VAE) String() string {
	return summary(v.Config.Source, v.Config.Architecture, v.Config.Parameters, v.Config.Format, v.Device())
}

// Close frees the VAE's memory, as Model.Close does.
func (v *VAE) Close() error {
	v.model.Close()
	return nil
}

// Device says which backend and hardware run the VAE, and how many bytes are allocated there.
func (v *VAE) Device() Device { return describe(v.model.Device) }

// Names lists the tensors that can be traced and patched: the encoder's, then the decoder's.
func (v *VAE) Names() []string { return v.model.Graph.Names() }

// WeightNames lists the weights under diffusers' names, in the order of their first use.
func (v *VAE) WeightNames() []string { return v.model.WeightNames() }

// Weight returns a weight in diffusers' shape.
func (v *VAE) Weight(name string) (*tensor.Tensor, error) {
	return within(v, "", nil, func(*call.Settings) (*tensor.Tensor, error) { return weight(v.model, name) })
}

// Path returns the VAE's kernel path. Only a VAE on webgpu has one.
func (v *VAE) Path() (*KernelPath, error) { return pathOf(v.model) }

// KernelAt returns the kernel that computes a tensor, as Model.KernelAt does.
func (v *VAE) KernelAt(ctx context.Context, name string) (*Shader, error) {
	return within(v, "", nil, func(*call.Settings) (*Shader, error) { return kernelAt(ctx, v.model, name, PrefillPhase) })
}

// Decode turns latents [C, H, W] or [1, C, H, W] into a picture. They are as a diffusion model gives them: Decode undoes
// their scale and shift.
func (v *VAE) Decode(ctx context.Context, latents *tensor.Tensor, options ...Option) (*picture.Picture, error) {
	return within(v, "VAE.Decode", options, func(s *call.Settings) (*picture.Picture, error) {
		decoded, err := autoencoder.Convert(ctx, v.model, latents, s)
		if err != nil {
			return nil, err
		}
		return picture.FromTensor(decoded)
	})
}

// Encode turns a picture into latents [C, H, W] that Decode takes: the mean of their distribution, scaled and shifted.
// A side that is no multiple of Config.Scale is first lengthened by repeating its last pixel.
func (v *VAE) Encode(ctx context.Context, source image.Image, options ...Option) (*tensor.Tensor, error) {
	return within(v, "VAE.Encode", options, func(s *call.Settings) (*tensor.Tensor, error) {
		return autoencoder.Convert(ctx, v.model, source, s)
	})
}

// Trace keeps the tensors that match a pattern, such as "decoder.up_blocks.*.resnets.0", each [channels, height, width].
// The input is latents, which go through the decoder, or a picture, which goes through the encoder and then the decoder.
// Only as much of the VAE runs as those tensors need.
func (v *VAE) Trace(ctx context.Context, input any, pattern string, options ...Option) (*Trace, error) {
	return within(v, "VAE.Trace", options, func(s *call.Settings) (*Trace, error) {
		return wrapTrace(trace.Run(ctx, v.model, input, pattern, s))
	})
}

// Profile times each step of decoding latents, or of encoding a picture, after a run to warm up. All are in
// PrefillPhase. FLOPs are those of the plain sums, so a kernel that needs fewer, as Winograd's does, can seem to pass
// the device's limit.
func (v *VAE) Profile(ctx context.Context, input any, options ...Option) (*Profile, error) {
	return within(v, "VAE.Profile", options, func(s *call.Settings) (*Profile, error) {
		return newProfile(ctx, v.model, input, s)
	})
}
