package backend

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// ErrLogits is what a sampler returns when no token can be chosen.
var ErrLogits = errors.New("the logits hold NaN or +Inf, or no finite value: trace the model to find the first tensor that does")

// errAllBanned keeps the blame from the model where it was the settings that left no token.
var errAllBanned = errors.New("every token is ruled out by the model's suppress_tokens, bad_words_ids, " +
	"no_repeat_ngram_size or minimum length")

// Sampling says how the tokens of one sequence are chosen.
// The order is that of transformers: penalty, bans, temperature, top-k, top-p, min-p.
type Sampling struct {
	Temperature float32 // zero takes the largest logit
	TopK        int     // zero for no limit
	TopP        float32 // one for no limit
	MinP        float32 // zero for no limit
	Penalty     float32 // one for none
	Seed        uint32

	Suppressed []int // are never chosen
	Bans       Bans  // a Decoder does not apply these, so it may run only once they are over
}

// Reach is how far below the largest logit min-p keeps others. Both samplers subtract this very number.
func (s Sampling) Reach() float32 {
	if s.MinP <= 0 {
		return math.MaxFloat32
	}
	return float32(min(float64(s.Temperature)*math.Log(1/float64(s.MinP)), math.MaxFloat32))
}

// Sample chooses the token for a slot from logits, which it overwrites. wgsl/kernels/sample.wgsl is its twin:
// both give every candidate the same noise and take the largest sum, so a seed means the same on every backend.
func (s Sampling) Sample(logits []float32, seen []int, slot int) (int, error) {
	s.penalise(logits, seen)
	banned := append(s.Bans.after(seen), s.Suppressed...)
	ruleOut(logits, banned)
	return s.choose(logits, func(i int) int { return i }, banned, slot)
}

// Candidates is how many of the largest logits are enough for SampleAmong, in a sequence of that length and later.
// It is zero if no number is.
func (s Sampling) Candidates(length int) int {
	switch {
	case s.Penalty != 1 || !s.Bans.Over(length) || s.Temperature > 0 && s.TopK == 0:
		return 0
	case s.Temperature == 0:
		return 1 + len(s.Suppressed)
	}
	return s.TopK + len(s.Suppressed)
}

// SampleAmong is Sample, given the logits of only some tokens, which include the Candidates.
func (s Sampling) SampleAmong(logits []float32, tokenOf func(i int) int, slot int) (int, error) {
	for i := 0; i < len(logits) && s.Suppressed != nil; i++ {
		if slices.Contains(s.Suppressed, tokenOf(i)) {
			logits[i] = float32(math.Inf(-1))
		}
	}
	return s.choose(logits, tokenOf, nil, slot)
}

func (s Sampling) choose(logits []float32, tokenOf func(i int) int, banned []int, slot int) (int, error) {
	best, top := 0, float32(math.Inf(-1))
	for i, logit := range logits {
		if logit <= top {
			continue
		}
		if !(logit <= math.MaxFloat32) {
			return 0, ErrLogits
		}
		best, top = tokenOf(i), logit
	}
	if top < -math.MaxFloat32 {
		if slices.Sort(banned); len(slices.Compact(banned)) == len(logits) {
			return 0, errAllBanned
		}
		return 0, ErrLogits
	}
	if s.Temperature == 0 {
		return best, nil
	}
	floor := max(s.floor(logits, top), top-s.Reach())
	key, highest := mix(s.Seed^mix(uint32(slot))), math.Inf(-1)
	for i, logit := range logits {
		if logit < floor {
			continue
		}
		token := tokenOf(i)
		uniform := (float64(mix(key^mix(uint32(token)))) + 0.5) / (1 << 32)
		if sum := float64((logit-top)/s.Temperature) - math.Log(-math.Log1p(-uniform)); sum > highest {
			best, highest = token, sum
		}
	}
	return best, nil
}

// penalise makes each token that was seen less likely, once however often it was seen.
func (s Sampling) penalise(logits []float32, seen []int) {
	if s.Penalty == 1 {
		return
	}
	done := make([]uint64, len(logits)/64+1)
	for _, token := range seen {
		word, bit := &done[token/64], uint64(1)<<(token%64)
		switch {
		case *word&bit != 0:
		case logits[token] > 0:
			logits[token] /= s.Penalty
		default:
			logits[token] *= s.Penalty
		}
		*word |= bit
	}
}

// floor is the lowest logit that top-k and top-p keep. Ties with it stay in.
func (s Sampling) floor(logits []float32, top float32) float32 {
	if s.TopK == 0 && s.TopP >= 1 {
		return -math.MaxFloat32
	}
	kept := largest(logits, s.TopK)
	weight := func(logit float32) float64 { return math.Exp(float64((logit - top) / s.Temperature)) }
	var total, sum float64
	for _, logit := range kept {
		total += weight(logit)
	}
	for _, logit := range kept {
		if sum += weight(logit); s.TopP < 1 && sum >= float64(s.TopP)*total {
			return logit
		}
	}
	return kept[len(kept)-1]
}

// largest returns the k largest values and any that tie with the last, in falling order; all of them if k is zero.
func largest(values []float32, k int) []float32 {
	if k == 0 || k > len(values) {
		k = len(values)
	}
	var kept []float32
	floor := float32(-math.MaxFloat32)
	trim := func() {
		slices.SortFunc(kept, func(a, b float32) int { return cmp.Compare(b, a) })
		floor = kept[min(k, len(kept))-1]
		kept = slices.DeleteFunc(kept, func(value float32) bool { return value < floor })
	}
	limit := 2 * k
	for _, value := range values {
		if value < floor {
			continue
		}
		if kept = append(kept, value); len(kept) > limit {
			trim()
			limit = 2 * len(kept)
		}
	}
	trim()
	return kept
}

// mix is a 32-bit hash in which every input bit reaches every output bit.
func mix(x uint32) uint32 {
	x += 0x9e3779b9
	x = (x ^ x>>16) * 0x21f0aaad
	x = (x ^ x>>15) * 0x735a2d97
	return x ^ x>>15
}
