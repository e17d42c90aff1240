package backend

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSampleDrawsFromTransformersDistribution(t *testing.T) {
	const draws = 10000
	var fixture struct {
		Logits []float32
		Seen   []int
		Cases  []struct {
			Sampling      Sampling
			Probabilities []float64
		}
	}
	data, err := os.ReadFile("testdata/sampling.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &fixture))
	require.NotEmpty(t, fixture.Cases)
	for _, c := range fixture.Cases {
		t.Run(fmt.Sprint(c.Sampling), func(t *testing.T) {
			counts := make([]float64, len(fixture.Logits))
			for i := range draws {
				// Neighbouring seeds and neighbouring slots must both give independent draws.
				c.Sampling.Seed = uint32(i % 100)
				token, err := c.Sampling.Sample(slices.Clone(fixture.Logits), fixture.Seen, i/100)
				require.NoError(t, err)
				counts[token]++
			}
			for token, p := range c.Probabilities {
				// Four standard deviations, which is nothing for a token that is ruled out.
				assert.InDelta(t, p*draws, counts[token], 4*math.Sqrt(draws*p*(1-p)), "token %d", token)
			}
		})
	}
}

func TestASeedRepeatsItsTokens(t *testing.T) {
	draw := func(seed uint32) (tokens []int) {
		for slot := range 8 {
			token, err := Sampling{Temperature: 1, TopP: 1, Penalty: 1, Seed: seed}.Sample(make([]float32, 1000), nil, slot)
			require.NoError(t, err)
			tokens = append(tokens, token)
		}
		return tokens
	}
	require.Equal(t, draw(7), draw(7))
	require.NotEqual(t, draw(7), draw(8))
}

func TestSampleOnUnusualLogits(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	greedy := Sampling{TopP: 1, Penalty: 1}
	for _, sampling := range []Sampling{greedy, {Temperature: 1, TopP: 1, Penalty: 1}, {Temperature: 1e-30, TopK: 3, TopP: 0.5, Penalty: 2}} {
		for _, logits := range [][]float32{{1, nan}, {nan, 1}, {1, inf}, {-inf, -inf}} {
			_, err := sampling.Sample(logits, []int{0}, 0)
			require.ErrorIs(t, err, ErrLogits, "%v of %v", sampling, logits)
		}
		for slot := range 20 {
			token, err := sampling.Sample([]float32{-inf, -inf, -1e30, -inf}, []int{0}, slot)
			require.NoError(t, err)
			require.Equal(t, 2, token, "%v takes the only token that is not masked", sampling)
		}
	}
	token, err := greedy.Sample([]float32{1, 3, 3}, nil, 0)
	require.NoError(t, err)
	require.Equal(t, 1, token, "of equal logits the first wins, as in torch.argmax")
}

func TestBansEndOnceTheyCannotApplyAgain(t *testing.T) {
	require.True(t, Bans{PromptLength: 3, Ends: []int{1}}.Over(3))
	require.True(t, Bans{PromptLength: 3, MinLength: 9}.Over(3), "with no end token to hold back")
	for length, bans := range map[int]Bans{
		4: {PromptLength: 3, NotFirst: []int{1}},
		9: {PromptLength: 3, Ends: []int{1}, MinLength: 9},
	} {
		require.False(t, bans.Over(length-1))
		require.True(t, bans.Over(length))
	}
}
