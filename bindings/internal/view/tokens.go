package view

import (
	"context"
	"fmt"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// tokenLabels names the tokens at some positions of a trace.
func tokenLabels(t *engine.Trace, positions []int) []string {
	labels := make([]string, len(positions))
	for i, position := range positions {
		if labels[i] = fmt.Sprint(position); position < len(t.Pieces) {
			labels[i] = figure.Token(t.Pieces[position])
		}
	}
	return labels
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// Attention shows, for some heads or for all, how much each token attends to each other one.
func Attention(t *engine.Trace, name string, heads []int) (*figure.Figure, error) {
	x, err := t.Get(name) // [heads, queries, keys]
	if err != nil {
		return nil, err
	}
	if len(x.Shape()) != 3 || !strings.HasSuffix(name, "attn_probs") && !strings.HasSuffix(name, "attn_scores") {
		return nil, fmt.Errorf("Attention: %s is not an attention map: trace and name one such as layer.0.attn_probs", name)
	}
	queries, err := t.Positions(name)
	if err != nil {
		return nil, err
	}
	if len(heads) == 0 {
		heads = upTo(x.Dim(0))
	}
	size := 360.0
	if len(heads) > 1 {
		size = 150
	}
	heat := figure.HeatMap{
		Rows: x.Dim(1), Columns: x.Dim(2), RowNames: tokenLabels(t, queries), ColumnNames: tokenLabels(t, upTo(x.Dim(2))),
		RowAxis: "query", ColumnAxis: "key", Width: size, Height: size,
	}
	for _, head := range heads {
		if head < -x.Dim(0) || head >= x.Dim(0) {
			return nil, fmt.Errorf("Attention: %s has %d heads, and no head %d", name, x.Dim(0), head)
		}
		heat.PanelNames = append(heat.PanelNames, fmt.Sprint("head ", (head+x.Dim(0))%x.Dim(0)))
	}
	heat.Values = x.Take(0, heads).Floats()
	return figure.New(figure.Content{Title: name, Parts: []figure.Part{heat}}), nil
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
				figure.Cells(figure.Token(pieces[i]), fmt.Sprint(id), fmt.Sprintf("%.2f", logits.At(0, id))), figure.Cell{Text: percent(p), Bar: p}))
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
			cells = append(cells, figure.Cell{Text: figure.Token(pieces[i]) + "  " + percent(p), Shade: p})
		}
		table.Rows = append(table.Rows, cells)
	}
	return figure.New(figure.Content{Title: "Top tokens", Parts: abridged(table, "row")}), nil
}

// LogitLens shows the token that the model would predict from each tensor of a trace of its residual stream.
func LogitLens(ctx context.Context, m *engine.Model, t *engine.Trace) (*figure.Figure, error) {
	var table figure.Table
	for _, name := range t.Names() {
		residual, err := t.Get(name)
		if err != nil {
			return nil, err
		}
		positions, err := t.Positions(name)
		if err != nil {
			return nil, err
		}
		// Each row goes back to its position, which a patch of the final norm may depend on.
		rows := make([]int, len(t.Tokens))
		for row, position := range positions {
			rows[position] = row
		}
		logits, err := m.Unembed(ctx, residual.Take(0, rows), engine.Positions(positions...))
		if err != nil {
			return nil, err
		}
		probabilities, ids := logits.Softmax(-1).TopK(1)
		row := figure.Cells(strings.TrimSuffix(name, ".layer_out"))
		for i, piece := range m.Pieces(ids) {
			row = append(row, figure.Cell{Text: figure.Token(piece), Shade: float64(probabilities.At(i, 0))})
		}
		table.Header, table.Rows = append([]string{"after"}, tokenLabels(t, positions)...), append(table.Rows, row)
	}
	key := figure.Cells("probability")
	for _, p := range []float64{0.1, 0.25, 0.5, 0.75, 1} {
		key = append(key, figure.Cell{Text: percent(p), Shade: p})
	}
	return figure.New(figure.Content{
		Title: "Logit lens",
		Notes: []string{"The likeliest next token after each input token, if the model stopped at each layer."},
		Parts: []figure.Part{table, figure.Table{Header: make([]string, len(key)), Rows: [][]figure.Cell{key}}},
	}), nil
}
