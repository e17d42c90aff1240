package contract

import (
	"fmt"
	"math/rand/v2"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// heads is the shape of an attention.
type heads struct {
	queries, cached, size int
}

func (h heads) String() string { return fmt.Sprintf("%dover%dx%d", h.queries, h.cached, h.size) }

// attentionCase attends with inputs as queries, keys and values.
func attentionCase(c Case, h heads, op graph.Attention) *Case {
	c.Name = fmt.Sprintf("attention/%s_%v", c.Name, h)
	return newCase(c, func(m *maker) {
		q, k, v := m.Input("q", h.queries, h.size), m.Input("k", h.cached, h.size), m.Input("v", h.cached, h.size)
		m.attend(q, k, v, op, c.stateless).As("out")
	})
}

var (
	// A first token has only itself to see. After each rewind, the slots beyond it hold values that must not count.
	rewinding = []action{
		decode(0), feed{start: 1, rows: 150}, read{0, 151}, feed{start: 101, rows: 40, poisoned: true}, feed{start: 100, rows: 3},
		decode(103), decode(103), decode(40),
		feed{start: 41, rows: 40}, read{30, 81}, feed{rows: 3}, decode(3), read{0, 4},
	}
	deep = []action{
		feed{rows: 512}, decode(512), feed{start: 513, rows: 510}, decode(1023), decode(1024), feed{start: 1025, rows: 40},
		decode(1065), read{1000, 1066},
	}
	// For a window of 37, a ring has 549 slots. It wraps within a batch, then in decode, and is rewound as far as it may be.
	wrapping = []action{
		feed{rows: 512}, feed{start: 512, rows: 40}, decode(552), read{520, 553}, feed{start: 553, rows: 512}, feed{start: 1065, rows: 32},
		decode(1097), decode(1098), decode(1099), feed{start: 1100 - graph.MaxRows, rows: 3}, decode(591), read{560, 592},
	}
	// Each restore goes further back than a ring reaches.
	restoring = []action{
		feed{rows: 3}, snapshot{}, feed{start: 3, rows: 40}, snapshot{}, feed{start: 43, rows: 512}, feed{start: 555, rows: 150},
		restore{}, decode(43), feed{start: 44, rows: 512}, feed{start: 556, rows: 40}, restore{}, feed{start: 43, rows: 3}, read{41, 46},
	}
	// The last sequence goes on in later batches.
	packedCausal = []action{
		packed(false, 3, 1, 70, 37, 39), feed{start: 150, rows: 3, first: 111}, feed{phase: graph.Decode, start: 153, rows: 1, first: 111},
	}
	packedWhole = []action{packed(true, 3, 1, 70, 37, 39), packed(true, 40), packed(true, 1)}
)

// rising gives rows that grow along a batch, so that a running softmax meets ever higher scores. f16 holds them exactly.
func rising(random *rand.Rand, row int) float64 {
	return float64(row/4+random.IntN(17)-8) / 32
}

func attentionCases(full bool) []*Case {
	const long = "out attn_scores attn_probs"
	plain, small, usual := graph.Attention{}, heads{6, 2, 10}, heads{4, 2, 64}
	shapes := []heads{{1, 1, 6}, small, usual, {3, 1, 80}, {8, 1, 128}, {2, 2, 256}}
	if full {
		shapes = append(shapes, heads{9, 3, 64}, heads{16, 8, 128}, heads{4, 1, 256}, heads{8, 1, 6}, heads{5, 5, 32}, heads{2, 1, 512})
	}
	var cases []*Case
	for _, h := range shapes {
		cases = append(cases, attentionCase(Case{Name: "causal"}, h, plain))
	}
	if full {
		deeper := tabulate(9, func(i int) action { return feed{start: 512 * i, rows: 512} })
		cases = append(cases, attentionCase(Case{Name: "deeper", script: append(deeper, decode(4608))}, heads{2, 1, 128}, plain))
	}
	return append(cases,
		attentionCase(Case{Name: "rewound", script: rewinding}, usual, plain),
		attentionCase(Case{Name: "deep", script: deep}, heads{2, 1, 64}, plain),
		attentionCase(Case{Name: "packed", script: packedCausal}, usual, plain),
		attentionCase(Case{Name: "capped"}, small, graph.Attention{SoftCap: 1.5}),
		newCase(Case{Name: "attention/rising_1over1x64", script: deep, input: rising}, func(m *maker) {
			x := m.Input("x", 1, 64)
			m.attend(m.Scale(x, 1), x, m.Input("v", 1, 64), plain, false).As("out")
		}),
		attentionCase(Case{Name: "ring", script: wrapping}, heads{2, 1, 64}, graph.Attention{Window: 37}),
		attentionCase(Case{Name: "ring_restored", script: restoring}, small, graph.Attention{Window: 5}),
		attentionCase(Case{Name: "whole", script: packedWhole, stateless: true}, usual, plain),
		attentionCase(Case{Name: "whole_and_long", script: []action{packed(true, 600, 3)}, stateless: true}, small, plain),
		attentionCase(Case{Name: "whole_windowed", script: packedWhole, stateless: true, keep: long}, small, graph.Attention{Window: 5}),
		attentionCase(Case{Name: "probabilities_kept", script: packedCausal, keep: long}, usual, graph.Attention{SoftCap: 1.5}),
		attentionCase(Case{Name: "scores_edited", script: rewinding, keep: long, edits: []string{"attn_scores"}}, small, plain),
		attentionCase(Case{Name: "ring_probabilities_edited", script: wrapping, edits: []string{"attn_probs"}}, heads{2, 1, 6}, graph.Attention{Window: 37}),
	)
}
