package contract

import (
	"context"
	"math"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const promptLength = 3

// textRow is a token of the only sequence, whose positions run ahead of its slots as they do after a picture.
func textRow(token, slot int) backend.Row {
	return backend.Row{Token: token, Position: [3]int{slot + 2, slot + 2, slot + 2}, End: slot + 1}
}

// testDecoder holds a Decoder to the tokens that the host chooses from the same plan's logits, one batch at a time.
func testDecoder(b *bench) {
	prefill, plan := b.compile(graph.Request{}), b.compile(graph.Request{Phase: graph.Decode})
	decoder, ok := plan.Plan.(backend.Decoder)
	if !ok {
		b.Skip("the device's plans leave sampling to the host")
	}
	start := func(sampling backend.Sampling, limit int) (backend.Session, *backend.Run) {
		session := b.session()
		b.logits(prefill, session, prefill.batch(0, promptLength))
		return session, &backend.Run{Start: promptLength, Row: textRow(7, promptLength), Limit: limit, Sampling: sampling, Seen: []int{1029, 0, 0, 7}}
	}
	var most []int
	for token := range awkwardModel.size {
		if token%3 != 1 {
			most = append(most, token)
		}
	}
	for _, sampling := range []backend.Sampling{
		{TopP: 1, Penalty: 1}, {TopP: 1, Penalty: 1.8}, {Temperature: 1, TopP: 1, Penalty: 1, Seed: 1},
		{Temperature: 0.7, TopK: 5, TopP: 1, Penalty: 1, Seed: 2}, {Temperature: 0.5, TopP: 0.3, Penalty: 1, Seed: 3},
		{Temperature: 1.5, TopK: 40, TopP: 0.9, Penalty: 1.3, Seed: math.MaxUint32}, {Temperature: 1, TopK: 5000, TopP: 0.95, Penalty: 1},
		{TopP: 1, Penalty: 1.2, Suppressed: most}, {Temperature: 1, TopP: 1, MinP: 1, Penalty: 1},
		{Temperature: 1.5, TopK: 40, TopP: 0.9, MinP: 0.6, Penalty: 1.3, Seed: 4, Suppressed: most},
	} {
		session, run := start(sampling, 2*backend.MaxAhead+5)
		want := b.generate(plan, session, *run)
		session, run = start(sampling, run.Limit)
		var got []int
		run.Emit = func(token int) bool {
			got = append(got, token)
			return len(got) != 4
		}
		require.NoError(b, decoder.Decode(b.Context(), session, run))
		require.Equal(b, want[:4], got, "%+v, stopped by Emit", sampling)

		// What ran ahead of the stop must not count.
		run.Start, run.Limit, run.Seen = run.Start+4, run.Limit-4, slices.Concat(run.Seen, got)
		run.Row = textRow(got[3], run.Start)
		require.NoError(b, decoder.Decode(b.Context(), session, run))
		require.Equal(b, want, got, "%+v, resumed", sampling)
	}

	greedy := backend.Sampling{TopP: 1, Penalty: 1}
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	session, run := start(greedy, 200)
	run.Emit = func(int) bool { cancel(); return true }
	require.ErrorIs(b, decoder.Decode(ctx, session, run), context.Canceled)

	poison := make([]float32, awkwardModel.size)
	poison[500] = float32(math.NaN())
	broken := b.compile(graph.Request{Phase: graph.Decode, Changes: []graph.Change{{Name: "logits", Vector: weights.FromFloats("poison", poison, len(poison))}}})
	session, run = start(greedy, 3)
	run.Emit = func(token int) bool {
		b.Errorf("token %d was chosen from logits that hold NaN", token)
		return false
	}
	require.ErrorIs(b, broken.Plan.(backend.Decoder).Decode(b.Context(), session, run), backend.ErrLogits)
}

// generate does a Decoder's work on the host. A token is sampled for the slot that it will fill.
func (b *bench) generate(plan compiled, session backend.Session, run backend.Run) []int {
	var tokens []int
	for slot, row := run.Start, run.Row; len(tokens) < run.Limit; slot++ {
		logits := b.logits(plan, session, &backend.Batch{Start: slot, Rows: []backend.Row{row}, Picks: []int{0}})
		token, err := run.Sampling.Sample(logits, slices.Concat(run.Seen, tokens), slot+1)
		require.NoError(b, err)
		tokens, row = append(tokens, token), textRow(token, slot+1)
	}
	return tokens
}
