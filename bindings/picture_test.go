package bindings

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/display"
)

func TestVAEsAndTheirDisplays(t *testing.T) {
	n := newNotebook(t, "cpu")
	n.output(`vae := doppler.LoadVAE("../engine/internal/arch/vae/testdata/kl_sd", doppler.Backend("cpu"))
		want := doppler.ReadTensors(vae.Config.Source + "/expected.safetensors")
		z := want["decoder.input"]
		pic := vae.Decode(z)
		grey, lighter := doppler.NewPicture(doppler.Full(0, 3, 5, 7)), doppler.NewPicture(doppler.Full(0.2, 3, 6, 8))`)
	assert.Equal(t, "true", n.output(`pic.Tensor().RelativeError(want["decoder.output"]) < 1e-4`))
	assert.Equal(t, "true", n.output(`pic.Save(folder + "/a.png")
		doppler.ReadImage(folder + "/a.png").PSNR(pic) > 50`))

	for _, c := range []struct{ value, mime, text string }{
		{`vae`, display.MIMEHTML, `4 channels for every 2 × 2 pixels`},
		{`vae.Trace(pic, "*.conv_in")`, display.MIMEHTML, `Trace of a VAE: 2 tensors.*\n.*\nencoder.conv_in +\[8 10 14\]`},
		{`pic.Resize(3000, 2)`, display.MIMEPNG, `3000 × 2 pixels`},
		{`doppler.Gallery([]*doppler.Picture{pic, grey}, "a", "b")`, display.MIMEPNG, `a: 14 × 10 pixels\nb: 7 × 5 pixels`},
		{`doppler.SideBySide(grey, lighter)`, display.MIMEPNG, `PSNR 20.0 dB; the largest difference is 25.5 of 255 levels\n.*last 1 column and 1 line`},
		{`doppler.SideBySide(pic, pic)`, display.MIMEPNG, `the same`},
		{`doppler.Channels(z, 0, -1)`, display.MIMEPNG, `(?s)2 channels of \[4 5 7\].*channel 3`},
		{`doppler.Compare(vae, vae, z)`, display.MIMEPNG, `agree`},
		{`vae.Profile(z)`, display.MIMEHTML, `picture_attention`},
	} {
		assert.Regexp(t, c.text, n.output(c.value), c.value)
		require.Len(t, n.shown, 1, c.value)
		assert.Contains(t, n.shown[0].Data, c.mime, c.value)
	}
	for call, message := range map[string]string{
		`vae.Decode(doppler.Noise(1, 8, 2, 2))`:              "8 channels",
		`pic.Save(folder + "/a.gif")`:                        ".png or .jpg",
		`doppler.Compare(vae, m, z)`:                         "only with another",
		`doppler.SideBySide(pic, grey)`:                      "Crop or Resize",
		`doppler.Gallery([]*doppler.Picture{pic, nil})`:      "is nil",
		`doppler.Gallery([]*doppler.Picture{pic}, "a", "b")`: "2 names for 1 picture",
		`doppler.Channels(doppler.Range(3))`:                 "[channels, height, width]",
	} {
		_, err := n.run(call + "\nfmt.Println(`went on`)")
		assert.ErrorContains(t, err, message, call)
	}
}
