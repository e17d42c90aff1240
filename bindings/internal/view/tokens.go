package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

func attentionMaps(values []float32, axes []figure.Axis, layout figure.Layout) figure.Array {
	size := 360.0
	if axes[0].Length > 1 {
		size = 150
	}
	square := axes[1].Length > axes[2].Length/4 // a few queries would be a sliver
	return figure.Array{Values: values, Axes: axes, Layout: layout, Width: size, Height: size, Square: square}
}

// Attention shows, for some heads or for all, how much each token attends to each other one.
func Attention(t *engine.Trace, name string, heads []int) (*figure.Figure, error) {
	x, err := t.Get(name) // [heads, queries, keys]
	if err != nil {
		return nil, err
	}
	if !isAttention(name, x.Shape()) || x.Len() == 0 {
		return nil, fmt.Errorf("Attention: %s is not an attention map: trace and name one such as layer.0.attn_probs", name)
	}
	queries, err := t.Positions(name)
	if err != nil {
		return nil, err
	}
	chosen := figure.Axis{Name: "head", Length: x.Dim(0)}
	for _, head := range heads {
		if head < -x.Dim(0) || head >= x.Dim(0) {
			return nil, fmt.Errorf("Attention: %s has %d heads, and no head %d", name, x.Dim(0), head)
		}
		chosen.Numbers = append(chosen.Numbers, (head+x.Dim(0))%x.Dim(0))
	}
	if len(heads) > 0 {
		x, chosen.Length = x.Take(0, heads), len(heads)
	}
	axes := []figure.Axis{chosen, tokenAxis("query", t.Pieces, queries), tokenAxis("key", t.Pieces, upTo(x.Dim(2)))}
	maps := attentionMaps(x.Floats(), axes, figure.Attention)
	maps.Scores = strings.HasSuffix(name, "attn_scores")
	return figure.New(figure.Content{Title: name, Parts: []figure.Part{maps}}), nil
}

// TopTokens shows the k likeliest tokens of logits [vocabulary] or [positions, vocabulary].
func TopTokens(m *engine.Model, logits *tensor.Tensor, k int) (*figure.Figure, error) {
	vocabulary := m.Config.Vocabulary
	if logits == nil || logits.Len() == 0 || len(logits.Shape()) == 0 || logits.Dim(-1) != vocabulary {
		return nil, fmt.Errorf("TopTokens takes logits, whose last axis is the vocabulary of %d: get them from Logits or Unembed", vocabulary)
	}
	logits = logits.Reshape(-1, vocabulary)
	_, ids := logits.TopK(k)
	pieces, probabilities := m.Pieces(ids), logits.Softmax(-1)
	if logits.Dim(0) == 1 {
		table := figure.Table{Header: []string{"token", "id", "logit", "probability"}, Right: []bool{false, true, true}}
		for i, id := range ids {
			p := float64(probabilities.At(0, id))
			table.Rows = append(table.Rows, append(
				figure.Cells(figure.Token(pieces[i]), fmt.Sprint(id), fmt.Sprintf("%.2f", logits.At(0, id))),
				figure.Cell{Text: percent(p), Bar: p, Key: fmt.Sprint(p)}))
		}
		return figure.New(figure.Content{Title: "Top tokens", Parts: []figure.Part{table}}), nil
	}
	table := figure.Table{Header: []string{"row"}}
	for rank := range k {
		table.Header = append(table.Header, fmt.Sprint("#", rank+1))
	}
	for row := range logits.Dim(0) {
		cells := figure.Cells(fmt.Sprint(row))
		for i := row * k; i < (row+1)*k; i++ {
			p := float64(probabilities.At(row, ids[i]))
			text := figure.Token(pieces[i]) + "  " + percent(p)
			cells = append(cells, figure.Cell{Text: text, Shade: p, Key: fmt.Sprint(p)})
		}
		table.Rows = append(table.Rows, cells)
	}
	return figure.New(figure.Content{Title: "Top tokens", Parts: abridged(table, "row")}), nil
}

// Lens shows the token that a model would predict from each layer's output.
func Lens(l *engine.Lens) *figure.Figure {
	const mostCells = 1 << 14
	notes := []string{"The likeliest next token after each input token, if the model stopped at each layer."}
	count := len(l.Positions)
	first := max(count-mostCells/len(l.Names), 0)
	if first > 0 {
		notes = append(notes, fmt.Sprintf("Past %d cells, only the last %d of %d positions show: use Positions.",
			mostCells, count-first, count))
	}
	lens := figure.Lens{
		Positions:     slices.Clone(l.Positions[first:]),
		Probabilities: l.Probabilities.Slice(1, first, count).Floats(),
		Next:          l.Next.Slice(1, first, count).Floats(),
	}
	for _, name := range l.Names {
		lens.Layers = append(lens.Layers, strings.TrimSuffix(name, ".layer_out"))
	}
	for _, position := range lens.Positions {
		following := ""
		if position+1 < len(l.Tokens) {
			following = figure.Token(l.Pieces[l.Tokens[position+1]])
		}
		lens.Inputs = append(lens.Inputs, figure.Token(l.Pieces[l.Tokens[position]]))
		lens.Following = append(lens.Following, following)
	}
	places := map[int]int{}
	for _, id := range l.Top.Slice(1, first, count).Ints() {
		if _, known := places[id]; !known {
			places[id] = len(lens.Pieces)
			lens.Pieces = append(lens.Pieces, figure.Token(l.Pieces[id]))
		}
		lens.Top = append(lens.Top, float32(places[id]))
	}
	return figure.New(figure.Content{Title: "Logit lens", Notes: notes, Parts: []figure.Part{lens}})
}
