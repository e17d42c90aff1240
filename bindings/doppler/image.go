package doppler

import (
	"image"

	"github.com/dopplernb/dopplernb/bindings/internal/doctags"
	"github.com/dopplernb/dopplernb/engine"
)

// Image shows a picture, such as ReadImage gives, to a model that reads pictures; give it once for each. In a chat each goes where
// a message says <image>, or else they all go before the first user message. With ids from ChatPrompt, give the same pictures again.
func Image(picture image.Image) Option { return engine.Image(picture) }

// Vision gives options, such as Patch or Use, to a model's vision tower alone.
func Vision(options ...Option) Option { return engine.Vision(options...) }

// Vision returns the model's vision tower, as a model whose prompt is a picture: for Trace, Compare and Profile.
// Its tensors have a row for each patch, tile after tile.
func (m *Model) Vision() *Model { return wrapModel(must(m.model.Vision(Context()))) }

// DocTags turns a page, as Granite-Docling writes it, into Markdown text: Show(Markdown(DocTags(g.Text))).
func DocTags(source string) string { return doctags.Markdown(source) }
