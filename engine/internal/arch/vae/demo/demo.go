// Package demo embeds a small trained AutoencoderKL, so that a first picture needs no download. README.md says what it is.
package demo

import _ "embed"

// Config is the VAE's config.json.
//
//go:embed config.json
var Config []byte

// Weights is its safetensors file.
//
//go:embed diffusion_pytorch_model.safetensors
var Weights []byte
