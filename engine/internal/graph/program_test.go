package graph

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// tinyModel is one layer of attention, whose keys are also its values.
func tinyModel(t *testing.T) *Graph {
	b := NewBuilder(Tokens)
	x := b.Lookup(Lookup{Table: zeros(9, 6), Scale: 1}).As("embed_out")
	b.Layer(0)
	x = b.Alias(x, "layer_in")
	q, k := b.Linear(x, zeros(8, 6), nil, 2, 4).As("q_proj"), b.Linear(x, zeros(4, 6), nil, 1, 4).As("k_proj")
	cache := b.Append(k, "k_cache", 0)
	heads := b.Attention(q, cache, cache, Attention{Scale: 1}).As("attn_out")
	x = b.Add(x, b.MergeHeads(heads, zeros(6, 8), zeros(6), 6).As("o_proj")).As("layer_out")
	b.Layer(NoLayer)
	b.Linear(b.Pick(x), zeros(9, 6), nil, 9).As("logits")
	g, err := b.Graph()
	require.NoError(t, err)
	return g
}

// spell lists a program's ops, with a star on those that are kept.
func spell(p *Program) string {
	var kinds []string
	for _, n := range p.Nodes {
		kinds = append(kinds, n.Op.Kind()+strings.Repeat("*", len(p.Kept[n])))
	}
	return strings.Join(kinds, " ")
}

func TestSpecialiseRunsOnlyWhatIsNeeded(t *testing.T) {
	g, keep := tinyModel(t), strings.Fields
	edit := func(name string) []Change { return []Change{{Name: name}} }
	const start = "lookup linear linear append "
	for want, request := range map[string]Request{
		start + "attention linear add pick linear*":                            {Keep: keep("logits")},
		start + "attention linear add linear*":                                 {Keep: keep("logits logits"), Phase: Decode},
		"lookup linear append":                                                 {Changes: edit("logits")},
		"lookup linear* linear append":                                         {Keep: keep("layer.0.q_proj")},
		"lookup**":                                                             {Keep: keep("embed_out layer.0.layer_in"), Stateless: true},
		"lookup* edit*":                                                        {Keep: keep("embed_out layer.0.layer_in"), Stateless: true, Changes: edit("layer.0.layer_in")},
		start + "scores softmax* attention*":                                   {Keep: keep("layer.0.attn_probs layer.0.attn_out")},
		start + "scores edit softmax mix*":                                     {Keep: keep("layer.0.attn_out"), Changes: edit("layer.0.attn_scores")},
		"lookup linear edit linear append attention*":                          {Keep: keep("layer.0.attn_out"), Changes: edit("layer.0.q_proj")},
		start + "attention head_linear edit sum_heads add_vector*":             {Keep: keep("layer.0.o_proj"), Changes: edit("layer.0.head_out")},
		start + "scores softmax edit mix head_linear* linear add pick linear*": {Keep: keep("layer.0.head_out logits"), Changes: edit("layer.0.attn_probs")},
	} {
		program, err := g.Specialise(request)
		require.NoError(t, err)
		require.Equal(t, want, spell(program), "%+v", request)
		require.Len(t, program.Edits, strings.Count(want, "edit"))
		require.Len(t, program.Caches(), strings.Count(want, "append"))
	}
	require.Equal(t, tinyModel(t).Names(), g.Names(), "the graph is unchanged")
	require.NotNil(t, g.Node("layer.0.attn_out").Long)
}

func TestChangesAtOneNameApplyInOrder(t *testing.T) {
	const name = "embed_out"
	changes := []Change{{Name: "logits"}, {Name: name}, {Name: name, Vector: zeros(6)}, {Name: name}}
	program, err := tinyModel(t).Specialise(Request{Keep: []string{name}, Changes: changes, Stateless: true})
	require.NoError(t, err)
	require.Equal(t, "lookup edit add_vector edit*", spell(program))
	require.Equal(t, map[*Node]int{program.Nodes[1]: 1, program.Nodes[3]: 3}, program.Edits)
}

func TestByPhaseKeepsOneBranch(t *testing.T) {
	b := NewBuilder(Tokens)
	x := b.Input("x", 3)
	b.ByPhase(b.RoundHalf(x), b.Softmax(x)).As("out")
	g, err := b.Graph()
	require.NoError(t, err)
	for phase, want := range map[Phase]string{Prefill: "input round_half*", Decode: "input softmax*"} {
		program, err := g.Specialise(Request{Phase: phase, Keep: []string{"out"}})
		require.NoError(t, err)
		require.Equal(t, want, spell(program))
	}
}

func TestSpecialiseRefusesWhatTheModelLacks(t *testing.T) {
	for message, request := range map[string]Request{
		"no tensor named layer.1.q_proj":        {Keep: []string{"layer.1.q_proj"}},
		"no tensor named ":                      {Keep: []string{""}},
		"no tensor named lgits":                 {Changes: []Change{{Name: "lgits"}}},
		"[5] cannot be added to embed_out":      {Changes: []Change{{Name: "embed_out", Vector: zeros(5)}}},
		"cannot be added to layer.0.attn_probs": {Changes: []Change{{Name: "layer.0.attn_probs", Vector: zeros(2)}}},
	} {
		_, err := tinyModel(t).Specialise(request)
		require.ErrorContains(t, err, message)
	}
}

func TestWhatFollowsAnOptionalInputRunsOnlyWithIt(t *testing.T) {
	b := NewBuilder(Tokens)
	x := b.Lookup(Lookup{Table: zeros(9, 6), Scale: 1})
	extra := b.Softmax(b.Supplied(Input{Name: "extra", Optional: true}, 0, 6)).As("soft")
	b.Output(extra)
	b.Output(b.Either(b.Add(x, extra), x).As("out"))
	g, err := b.Graph()
	require.NoError(t, err)

	request := Request{Keep: []string{"soft", "out"}, Changes: []Change{{Name: "soft"}}}
	for want, inputs := range map[string][]string{"lookup*": nil, "lookup input softmax edit* add*": {"extra"}} {
		request.Inputs = inputs
		program, err := g.Specialise(request)
		require.NoError(t, err)
		require.Equal(t, want, spell(program))
	}
	require.Equal(t, []string{"out"}, g.Given().Outputs)
	require.True(t, Is[Lookup](g.Given().Node("out")), "the op that stands in takes the name")
}

func TestAGraphCanStartFromAnyTensor(t *testing.T) {
	tail := tinyModel(t).From("layer.0.layer_out")
	require.Equal(t, []string{"layer.0.layer_out", "logits"}, tail.Names())
	require.Equal(t, Nodes{tail.Node("layer.0.layer_out")}, tail.Inputs())
	require.Equal(t, []Axis{Examples, Examples, Picked}, []Axis{tail.Rows, tail.Nodes[0].Rows, tail.Node("logits").Rows})
}
