package bindings

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnAutoencoderInCells(t *testing.T) {
	n := newNotebook(t, "cpu")
	n.output(`m = doppler.Load(source + "/../gpt2", doppler.Backend("cpu"))
		folder = "../engine/testdata/autoencoders/gpt2/centred"
		expected = doppler.ReadTensors(folder + "/expected.safetensors")
		sae := m.LoadAutoencoder(folder)
		v := m.With(doppler.Splice(sae.Name, sae.WithError, sae.Weights))
		name := sae.Name + ".features"
		gradient := v.Gradients(expected["tokens"].Ints(), name, doppler.Loss()).Get(name)`)
	assert.Equal(t, "true", n.output(`gradient.RelativeError(expected["features_gradient"]) < 1e-4`))
	assert.Equal(t, "a sparse autoencoder of layer.1.layer_in, with 12 features", n.output("sae"))
}
