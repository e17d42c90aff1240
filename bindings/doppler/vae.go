package doppler

import (
	"fmt"
	"image"

	"github.com/dopplernb/dopplernb/bindings/internal/session"
	"github.com/dopplernb/dopplernb/bindings/internal/view"
	"github.com/dopplernb/dopplernb/engine"
)

// VAE turns pictures into a diffusion model's latents and back. It shows as a card.
//
// Its tensors are [channels, height, width], and have the names of diffusers' modules.
type VAE struct {
	// Config holds its figures: LatentChannels, Scale and the rest.
	Config VAEConfig
	vae    *engine.VAE
}

// VAEConfig describes a VAE.
type VAEConfig = engine.VAEConfig

func wrapVAE(v *engine.VAE) *VAE { return &VAE{Config: v.Config, vae: v} }

func (v *VAE) subject() engine.Subject { return v.vae }

// LoadVAE loads a VAE from a diffusers folder, a pipeline's folder or Hugging Face id, a .safetensors file or an RDRR folder.
// "demo" is a small one that is built in.
//
// Options: Backend, RequireGPU and all that With takes.
func LoadVAE(source string, options ...Option) *VAE {
	v := must(engine.LoadVAE(Context(), source, reporting(source, options)...))
	session.Host.Update("doppler "+source, view.Remark(fmt.Sprintf("Loaded %s on %v", source, v.Device())))
	return wrapVAE(v)
}

// With returns a variant that shares v's weights where it can. v is unchanged.
//
// Options: Path, Use, Patch, Add, Config, SetWeight, Backend.
func (v *VAE) With(options ...Option) *VAE {
	return wrapVAE(must(v.vae.With(Context(), reporting("With", options)...)))
}

// Decode turns latents [C, H, W], as a diffusion model gives them, into a picture. It undoes their scale and shift.
//
// Options: Tiles.
func (v *VAE) Decode(latents *Tensor, options ...Option) *Picture {
	return must(v.vae.Decode(Context(), latents, reporting("Decode", options)...))
}

// Encode turns a picture into latents that Decode takes. A side that is no multiple of Config.Scale is padded.
//
// Options: Tiles.
func (v *VAE) Encode(picture image.Image, options ...Option) *Tensor {
	return must(v.vae.Encode(Context(), picture, reporting("Encode", options)...))
}

// Tiles has Decode or Encode work on overlapping squares of that many pixels a side, which bounds the memory that it takes.
func Tiles(side int) Option { return engine.Tiles(side) }

// Trace keeps the tensors whose names match a pattern, as latents go through the decoder, or a picture through both halves.
func (v *VAE) Trace(latentsOrPicture any, pattern string, options ...Option) *Trace {
	return wrapTrace(must(v.vae.Trace(Context(), latentsOrPicture, pattern, reporting("Trace", options)...)))
}

// Profile times every step of decoding latents, or of encoding a picture, on the device.
func (v *VAE) Profile(latentsOrPicture any, options ...Option) *Profile {
	return must(v.vae.Profile(Context(), latentsOrPicture, reporting("Profile", options)...))
}

// Names lists the tensors that can be traced and patched: the encoder's, then the decoder's.
func (v *VAE) Names() []string { return v.vae.Names() }

// WeightNames lists the weights under diffusers' names.
func (v *VAE) WeightNames() []string { return v.vae.WeightNames() }

// Weight returns a weight in diffusers' shape.
func (v *VAE) Weight(name string) *Tensor { return must(v.vae.Weight(name)) }

// Path returns the VAE's kernel path. Only a VAE on webgpu has one.
func (v *VAE) Path() *KernelPath { return &KernelPath{must(v.vae.Path())} }

// KernelAt returns the kernel that computes a tensor, with this device's tuning: a start for your own.
func (v *VAE) KernelAt(name string) *Shader { return &Shader{must(v.vae.KernelAt(Context(), name))} }

// Device says which backend and hardware run the VAE, and how many bytes are allocated there.
func (v *VAE) Device() Device { return v.vae.Device() }

// Close frees the VAE's memory at once. A VAE that no variable holds is freed later by itself.
func (v *VAE) Close() { check(v.vae.Close()) }

// String describes the VAE in one line.
func (v *VAE) String() string { return v.vae.String() }
