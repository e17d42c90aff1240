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

func TestAnAxisNamesTheCharactersThatNeighboursShare(t *testing.T) {
	tokens := []string{"·<0xE6>", "<0x9D>", "<0xB1><0xE4>", "<0xBA><0xAC>!", "<0xE6><0x9D>", "<0xB1>"}
	axis := Axis{Length: 6, Numbers: []int{0, 1, 2, 3, 4, 9}, Labels: tokens}
	heat, _ := Array{Values: make([]float32, 6), Axes: []Axis{axis}}.still()
	want := []string{"0 ·東[1/3]", "1 東[2/3]", "2 東[3/3]京[1/2]", "3 京[2/2]!", "4 <0xE6><0x9D>", "9 <0xB1>"}
	assert.Equal(t, want, heat.ColumnNames)
}

func TestAnSVGsAxisGivesACharacterTheRoomOfOne(t *testing.T) {
	width := func(name string) float64 {
		axes := []Axis{{Length: 1, Labels: []string{name}}, {Length: 1}}
		return setForSVG(Row{Array{Values: []float32{1}, Axes: axes, Width: 40, Height: 40}}).draw().box.width()
	}
	assert.InDelta(t, 4*small.size, width("東京は日本")-width("東"), 1)
}
