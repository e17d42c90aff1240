package doppler

import (
	"image"

	"github.com/dopplernb/dopplernb/bindings/internal/doctags"
	"github.com/dopplernb/dopplernb/bindings/internal/view"
)

// Attention draws a traced attention map, such as "layer.3.attn_probs", labelled with tokens: the heads given, or all.
// Click a head and a token to see where that token looks.
func (t *Trace) Attention(name string, heads ...int) *Figure {
	return must(view.Attention(unwrapTrace(t), name, heads))
}

// TopTokens tabulates the k likeliest tokens of logits, for each of their positions.
func (m *Model) TopTokens(logits *Tensor, k int) *Figure {
	return must(view.TopTokens(m.inner, logits, k))
}

// LogitLens tabulates the token that each layer's output would predict, at each position of a prompt.
// It is the figure of Lens, which has the numbers, and takes the same options, such as Layers and Positions.
func (m *Model) LogitLens(prompt any, options ...Option) *Figure {
	return view.Lens(m.Lens(prompt, options...))
}

// Gallery draws pictures in a grid, each under its name if names are given.
func Gallery(pictures []*Picture, names ...string) *Figure {
	return must(view.Gallery(pictures, names))
}

// SideBySide draws two pictures with their difference and their PSNR. Padding that Encode gave the second is left out.
func SideBySide(reference, candidate image.Image) *Figure {
	return must(view.SideBySide(reference, candidate))
}

// Channels draws channels of a feature map or of latents, [C, H, W], as a grid: those given, or the first twelve.
func Channels(x *Tensor, channels ...int) *Figure { return must(view.Channels(x, channels)) }

// DocTags turns a page, as Granite-Docling writes it, into Markdown text: Show(Markdown(DocTags(g.Text))).
func DocTags(source string) string { return doctags.Markdown(source) }
