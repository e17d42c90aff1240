package engine

import (
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

const twoPictures = "Is <image> like <image>"

func visionFixture(name string) string { return filepath.Join(fixtures, "vision", name) }

func decodePNG(path string) image.Image {
	file := must(os.Open(path))
	defer file.Close()
	return must(png.Decode(file))
}

func fixturePictures() (first, second image.Image) {
	return decodePNG(filepath.Join(fixtures, "picture0.png")), decodePNG(filepath.Join(fixtures, "picture1.png"))
}

func TestVisionModelsMatchTransformers(t *testing.T) {
	first, second := fixturePictures()
	shown := []Option{Image(first), Image(second)}
	for _, name := range fixtureNames(t, "vision") {
		t.Run(name, func(t *testing.T) {
			targets := everyTarget
			if name == "smolvlm" { // it differs from Idefics3 only on the host
				targets = large(onCPU)
			}
			each(t, targets, func(t *testing.T, on target) {
				m, want, ctx := on.load(t, visionFixture(name)), reference(visionFixture(name)), t.Context()
				ids := must(m.ChatPrompt(twoPictures, shown...))
				require.Equal(t, ints(want["tokens"]), ids)

				requireNear(t, want["logits"], must(m.Logits(ctx, ids, shown...)), on.tolerance, "prefill")

				steps := append(slices.Clip(shown), MaxTokens(4), EndTokens(m.model.Vision.Token))
				assert.Equal(t, ints(want["new_tokens"]), must(m.Chat(ctx, twoPictures, steps...)).Tokens)
				kept := must(m.Generate(ctx, ids, append(steps, Keep("logits"), Positions(-4, -3, -2, -1))...))
				requireNear(t, want["new_logits"], must(kept.Trace.Get("logits")), on.tolerance, "decode")
			})
		})
	}
}

func TestTowersMatchTransformers(t *testing.T) {
	first, second := fixturePictures()
	for _, name := range fixtureNames(t, "vision") {
		tower, want := must(onCPU.load(t, visionFixture(name)).Vision(t.Context())), reference(visionFixture(name))["tower_out"]
		var patches []float32
		for _, picture := range []image.Image{first, second} {
			patches = append(patches, must(must(tower.Trace(t.Context(), picture, arch.PreFinalNorm)).Get(arch.PreFinalNorm)).Floats()...)
		}
		requireNear(t, want, tensor.New(patches, want.Shape()...), 1e-5, name)
	}
}

func TestChatReusesAPictureButNeverAnother(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m, ctx := on.load(t, visionFixture("qwen3_vl")), t.Context()
		picture, _ := fixturePictures()
		other := image.NewGray(picture.Bounds()) // which has the same placeholders
		chat := []Message{{Role: "user", Content: "What?"}}
		opening := must(m.Chat(ctx, chat, Image(picture), MaxTokens(3)))

		chat = append(chat, Message{Role: "assistant", Content: "no"}, Message{Role: "user", Content: "Why?"})
		for _, c := range []struct {
			picture image.Image
			reused  int
		}{{picture, opening.Stats.PromptTokens}, {other, 0}} {
			got := must(m.Chat(ctx, chat, Image(c.picture), MaxTokens(6)))
			assert.InDelta(t, c.reused, got.Stats.ReusedTokens, 1)
			ids := must(m.ChatPrompt(chat, Image(c.picture)))
			assert.Equal(t, must(on.load(t, visionFixture("qwen3_vl")).Generate(ctx, ids, Image(c.picture), MaxTokens(6))).Tokens, got.Tokens)
		}
	})
}

func TestALongPromptSplitsAPictureAcrossBatches(t *testing.T) {
	m, ctx := onCPU.load(t, visionFixture("qwen3_vl")), t.Context()
	picture, _ := fixturePictures()
	ids := slices.Concat(slices.Repeat([]int{9}, 500), must(m.ChatPrompt("Hi", Image(picture))))
	require.Equal(t, []int{m.model.Vision.Token, m.model.Vision.Token}, ids[511:513])
	embedded := func(ids []int) []float32 {
		return must(must(m.Trace(ctx, ids, "embed_out", Image(picture))).Get("embed_out")).Floats()
	}
	assert.InDeltaSlice(t, embedded(ids[500:]), embedded(ids)[500*m.Config.Width:], 1e-5)
}

func TestPatchesReachTheTowerOnlyThroughVision(t *testing.T) {
	m, ctx := onCPU.load(t, visionFixture("idefics3")), t.Context()
	picture, _ := fixturePictures()
	ids, rows := must(m.ChatPrompt("Hi", Image(picture))), 0
	counting := Patch("layer.1.layer_out", func(x *tensor.Tensor, _ Site) *tensor.Tensor {
		rows += x.Shape()[0]
		return x
	})
	must(must(m.With(ctx, counting)).Logits(ctx, ids, Image(picture)))
	assert.Equal(t, len(ids), rows)
	rows = 0
	must(must(m.With(ctx, Vision(counting))).Logits(ctx, ids, Image(picture)))
	assert.Equal(t, 7*16, rows, "seven tiles of sixteen patches")

	blinded := must(m.With(ctx, Vision(Patch("final_norm", func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Mul(0) }))))
	assert.Equal(t, "embed_out", must(Compare(ctx, m, blinded, ids, Image(picture))).First)
	assert.Equal(t, "final_norm", must(Compare(ctx, must(m.Vision(ctx)), must(blinded.Vision(ctx)), picture)).First)
	must(m.Chat(ctx, "Hi", Image(picture), MaxTokens(1)))
	assert.Zero(t, must(blinded.Chat(ctx, "Hi", Image(picture), MaxTokens(1))).Stats.ReusedTokens)
}

func TestAConnectorCanBeTracedAndPatched(t *testing.T) {
	each(t, mainTargets, func(t *testing.T, on target) {
		m, ctx := on.load(t, visionFixture("qwen3_vl")), t.Context()
		first, second := fixturePictures()
		shown := []Option{Image(first), Image(second)}
		ids := must(m.ChatPrompt(twoPictures, shown...))
		var placeholders []int
		for i, id := range ids {
			if id == m.model.Vision.Token {
				placeholders = append(placeholders, i)
			}
		}
		trace := must(m.Trace(ctx, ids, "connector_* embed_out", shown...))
		require.Contains(t, trace.Names(), "connector_deepstack0_out")
		require.Equal(t, placeholders, must(trace.Positions("connector_out")))
		connected := must(trace.Get("connector_out"))
		requireNear(t, must(trace.Get("embed_out")).Take(0, placeholders), connected, 0)

		var patched []int
		doubled := must(m.With(ctx, Patch("connector_out", func(x *tensor.Tensor, at Site) *tensor.Tensor {
			patched = append(patched, runner.Span(at.Start, at.Start+x.Dim(0))...)
			return x.Mul(2)
		})))
		embedded := must(must(doubled.Trace(ctx, ids, "embed_out", shown...)).Get("embed_out"))
		require.Equal(t, placeholders, patched)
		requireNear(t, connected.Mul(2), embedded.Take(0, placeholders), 0)
		require.Equal(t, "connector_out", must(Compare(ctx, m, doubled, ids, shown...)).First)

		require.NotContains(t, must(m.Trace(ctx, ids, "*_out", shown...)).Names(), "connector_out")
		last := must(m.Trace(ctx, ids, "*", append(shown, Positions(-1))...))
		require.Equal(t, []int{0, m.Config.Width}, must(last.Get("connector_out")).Shape())
		require.NotContains(t, must(doubled.Trace(ctx, "Hi", "*")).Names(), "connector_out")
		var warning string
		blind := must(m.Trace(ctx, "Hi", "connector_out", OnWarning(func(message string) { warning = message })))
		require.Equal(t, []int{0, m.Config.Width}, must(blind.Get("connector_out")).Shape())
		require.Contains(t, warning, "only at a picture's tokens")
		generated := must(m.Generate(ctx, ids, append(shown, Keep("connector_out"), MaxTokens(3))...))
		requireNear(t, connected, must(generated.Trace.Get("connector_out")), on.tolerance)
		require.Empty(t, must(m.Generate(ctx, "Hi", Keep("connector_out"), MaxTokens(3))).Trace.Names())
	})
}

func TestATowerHasPatchesAndNoVocabulary(t *testing.T) {
	tower, ctx := must(onCPU.load(t, visionFixture("idefics3")).Vision(t.Context())), t.Context()
	picture, _ := fixturePictures()
	require.Zero(t, tower.Config.Vocabulary)
	trace, file := must(tower.Trace(ctx, picture, "*", Positions(17))), filepath.Join(t.TempDir(), "tower.safetensors")
	require.Equal(t, []any{runner.Span(0, 7*16), "#17"}, []any{trace.Tokens, trace.Pieces[17]})
	require.NoError(t, trace.Save(file))
	require.NoError(t, must(Compare(ctx, must(ReadTrace(file)), tower, picture)).Require())
	require.ErrorContains(t, errorOf(Compare(ctx, trace, tower, nil)), "give Compare the picture")
	require.ErrorContains(t, errorOf(tower.Bench(ctx)), "use Profile")
	require.ErrorContains(t, errorOf(tower.Vision(ctx)), "reads no pictures")
}

func TestTowersCompareAndProfileOnWebGPU(t *testing.T) {
	each(t, []target{onExact}, func(t *testing.T, on target) {
		reference, m, ctx := onCPU.load(t, visionFixture("qwen3_vl")), on.load(t, visionFixture("qwen3_vl")), t.Context()
		picture, _ := fixturePictures()
		tower, ids := must(m.Vision(ctx)), must(m.ChatPrompt("Hi", Image(picture)))
		require.NoError(t, must(Compare(ctx, must(reference.Vision(ctx)), tower, picture)).Require())
		require.NoError(t, must(Compare(ctx, reference, m, ids, Image(picture))).Require())
		ran := func(p *Profile, op string) bool {
			return slices.ContainsFunc(p.Steps, func(s StepTime) bool { return s.Op == op })
		}
		assert.True(t, ran(must(tower.Profile(ctx, picture)), "patch_embed"))
		assert.True(t, ran(must(m.Profile(ctx, ids, Image(picture))), "connector_proj"))

		swapped := must(m.With(ctx, Use(must(m.KernelAt(ctx, "layer.0.ffn_gate", PrefillPhase)), "layer.0.ffn_gate")))
		assert.NoError(t, errorOf(swapped.Logits(ctx, ids, Image(picture))), "the tower has no such tensor, and is not asked to")
	})
}

func TestMisusedPicturesAreRefused(t *testing.T) {
	m, blind, ctx := onCPU.load(t, visionFixture("qwen3_vl")), onCPU.load(t, fixture("llama")), t.Context()
	picture, other := fixturePictures()
	ids, tower := must(m.ChatPrompt("Hi", Image(picture))), must(m.Vision(ctx))
	mismatched := copyFixture(t, "../vision/idefics3")
	writeFile(t, mismatched, "preprocessor_config.json", `{"image_processor_type": "Idefics3ImageProcessor", "do_image_splitting": false, "max_image_size": {"longest_edge": 9}}`)

	for _, c := range []struct {
		err  error
		want string
	}{
		{errorOf(blind.Chat(ctx, "Hi", Image(picture))), "reads no pictures"},
		{errorOf(blind.Logits(ctx, "Hi", Image(picture))), "reads no pictures"},
		{errorOf(blind.With(ctx, Vision(Quantize("q8_0")))), "reads no pictures"},
		{errorOf(m.With(ctx, Vision(Patch("layer.0.ffn_gate", identity)))), `no tensor matches "layer.0.ffn_gate"`},
		{errorOf(m.Chat(ctx, "Hi", Image(nil))), "the picture is nil"},
		{errorOf(m.Chat(ctx, "Hi", Image((*image.Gray)(nil)))), "the picture is nil"},
		{errorOf(m.Chat(ctx, "Hi", Image(&image.Gray{}))), "0 × 0 pixels is empty"},
		{errorOf(m.Chat(ctx, "Hi", Image(image.White))), "past the limit of 8192"},
		{errorOf(m.Chat(ctx, twoPictures, Image(picture))), "places for 2 pictures, but 1 were given"},
		{errorOf(m.Chat(ctx, "<|image_pad|>", Image(picture))), "2 times"},
		{errorOf(m.Logits(ctx, ids)), "the 0 pictures given need 0"},
		{errorOf(m.Logits(ctx, ids, Image(other))), "give this call the same Image options"},
		{errorOf(m.Logits(ctx, slices.Insert(slices.Clone(ids), 8, 9), Image(picture))), "end early, at position 8"},
		{errorOf(tower.Trace(ctx, "Hi", "embed_out")), "prompt is one image.Image"},
		{errorOf(onCPU.load(t, mismatched).Chat(ctx, "Hi", Image(picture))), "tiles of 9×9, but this model's tokens cover 6×6"},
	} {
		assert.ErrorContains(t, c.err, c.want)
	}
	assert.Equal(t, "<bos>u: Hia: ", must(m.Decode(must(m.ChatPrompt("Hi")))), "plain text still chats")
}

func TestGraniteDoclingReadsAPage(t *testing.T) {
	if !fullSize() {
		t.Skip("it needs DOPPLERNB_TEST_FULL=1")
	}
	var want struct {
		PromptLength int
		Tokens       []int
		Text         string
	}
	require.NoError(t, jsonfile.Read("../notebooks/data/page.json", &want))
	m := must(Load(t.Context(), download(t, "ibm-granite/granite-docling-258M"))) // on a GPU if there is one
	defer m.Close()
	got := must(m.Chat(t.Context(), "Convert this page to docling.", Image(decodePNG("../notebooks/data/page.png"))))
	t.Log(m.Device(), got.Stats)
	assert.Equal(t, want.PromptLength, got.Stats.PromptTokens)
	assert.Equal(t, want.Tokens, got.Tokens)
	assert.Equal(t, want.Text, got.Text+"<|end_of_text|>")
}
