package bindings

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const studySource = `package study

import (
	"doppler"
	"nn"
)

func Logits(m *doppler.Model, prompt string) *doppler.Tensor { return m.Logits(prompt) }

func Rectify(b *nn.Builder, x nn.Value) nn.Value { return x.ReLU().As("rectified") }

func Missing(m *doppler.Model) {
	m.Trace("a", "nosuch")
}
`

func TestALibraryUsesTheEngine(t *testing.T) {
	n := newNotebook(t, "cpu")
	n.output("os.Mkdir(folder+`/study`, 0o755); os.Chdir(folder)\n" +
		"os.WriteFile(`study/study.go`, []byte(`" + studySource + "`), 0o644)")
	n.output(`import ("doppler"; "nn"; "./study")
		var module func(*nn.Builder, nn.Value) nn.Value = study.Rectify
		name := "layer.1.layer_in"
		spliced := m.With(doppler.Splice(name, module, nil)).Trace(prompt, name+".rectified").Get(name + ".rectified")
		plain := m.Trace(prompt, name).Get(name).Floats()`)
	assert.Equal(t, "true", n.output(`slices.Equal(study.Logits(m, prompt).Floats(), m.Logits(prompt).Floats())`))
	assert.Equal(t, "true", n.output(`slices.Min(plain) < 0 &&
		slices.EqualFunc(spliced.Floats(), plain, func(a, b float32) bool { return a == max(b, 0) })`))
	_, failed := n.run("study.Missing(m)")
	assert.ErrorContains(t, failed, "study/study.go, line 13, in study.Missing")
}
