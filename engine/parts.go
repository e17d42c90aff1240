package engine

import (
	"context"
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/parts"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Parts is a logit, split by what wrote it to the residual stream. A notebook shows the means over the prompts.
type Parts struct {
	// Names has "embed_out", heads such as "layer.9.head.6", and blocks such as "layer.9.ffn_out", in the model's order.
	// What a bias, an adapter, an edit or a soft cap adds is a part under its tensor's name.
	Names  []string
	Values *tensor.Tensor // [prompts, names]; each row sums to Total
	Total  *tensor.Tensor // [prompts]
	Heads  *tensor.Tensor // [prompts, layers, heads]: the heads' values again, and zero where a layer has none
	Metric string         // its name, such as "LogitDifference"
}

// String describes the parts in brief.
func (p *Parts) String() string {
	return fmt.Sprintf("%s of a %s, for %s", counted(len(p.Names), "part"), p.Metric, counted(p.Total.Len(), "prompt"))
}

// LogitParts splits a Logit or a LogitDifference into the direct effects of each head and block, which sum to it. Every
// part goes through the final norm at the scale that the whole stream had, where Unembed would norm each by itself.
// The prompts are as for TraceAll.
func (m *Model) LogitParts(ctx context.Context, prompts any, x Metric, options ...Option) (*Parts, error) {
	return predicting(m, "LogitParts", options, func(s *call.Settings) (*Parts, error) {
		r, err := parts.Split(ctx, m.model, conversations(prompts), x.metric, s)
		if err != nil {
			return nil, err
		}
		return &Parts{
			Names:  convert(r.Parts, func(part parts.Part) string { return part.Name }),
			Values: runner.Adopt(r.Values, len(r.Total), len(r.Parts)),
			Total:  runner.Adopt(r.Total, len(r.Total)),
			Heads:  r.Heads(m.Config.Layers),
			Metric: x.metric.Title(),
		}, nil
	})
}
