package figure

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACharacterGoesToTheTokenThatCompletesIt(t *testing.T) {
	tokens := []string{"<0xB1>", "·<0xE6>", "<0x9D>", "<0xB1><0xE4>", "<0xBA><0xAC>!", "<0xE6>", "a"}
	assert.Equal(t, []string{"<0xB1>", "·", "", "東", "京!", "<0xE6>", "a"}, running(tokens))
}

func TestAnSVGGivesACharacterTheRoomOfOne(t *testing.T) {
	f := New(Content{Parts: []Part{Highlight{Tokens: []string{"<0xE6><0x9D>", "<0xB1>京"}, Values: []float32{1, 2}}}})
	assert.Regexp(t, `<rect [^>]* width="25.00" [^>]*/><text [^>]*>東京</text>`, f.svg())
}
