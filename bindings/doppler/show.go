package doppler

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/bindings/internal/session"
	"github.com/dopplernb/dopplernb/bindings/internal/view"
	"github.com/dopplernb/dopplernb/kernel/display"
)

type (
	// Figure is a picture or table. It shows inline, prints as text, and f.Save("name.png") writes it,
	// as does .svg or .html.
	Figure = figure.Figure
	// Labels name the parts of a HeatMap, Plot, Scatter or Highlight: Title, the axes X and Y, and each of the Rows,
	// Columns, Facets and Groups. XValues places a Plot's columns, and Min and Max fix a colour scale.
	Labels = view.Labels
	// Markup is text that a notebook formats when it is shown.
	Markup = display.Bundle
)

// Show displays values as a cell's last expression is displayed: tensors, models, results, figures, images, gonum plots, or else as text.
func Show(values ...any) {
	for _, value := range values {
		session.Host.Show(value)
	}
}

// Update displays a value in place of the one that this cell last displayed under the same id, as for a live chart.
func Update(id string, value any) { session.Host.Update(id, value) }

// Clear removes the cell's output as soon as its next output arrives.
func Clear() { session.Host.Clear() }

// Input asks the user for a line of text.
func Input(prompt string) string { return must(session.Host.Input(prompt, false)) }

// Password asks the user for a secret, which is neither shown nor saved in the notebook.
func Password(prompt string) string { return must(session.Host.Input(prompt, true)) }

// HTML returns markup to Show. It is not escaped: pass text from a model or a file through html.EscapeString.
func HTML(source string) Markup { return display.HTML(source, source) }

// Markdown returns formatted text to Show.
func Markdown(source string) Markup { return display.Markdown(source) }

// SVG returns a vector picture to Show.
func SVG(source string) Markup { return display.SVG(source, "SVG picture") }

// HeatMap draws a matrix, with a colour scale that is centred on zero if any value is negative, or runs from
// labels.Min to labels.Max. With more axes it draws a facet for each index of the first, all on one scale.
func HeatMap(x *Tensor, labels Labels) *Figure { return must(view.HeatMap(x, labels)) }

// Plot draws a vector as a line, or each row of a matrix as one. labels.Rows name the lines, and
// labels.XValues place their points. With three axes it draws a facet for each index of the first.
func Plot(x *Tensor, labels Labels) *Figure { return must(view.Plot(x, labels)) }

// Scatter draws a point for each value of two vectors. labels.Groups colour the points, and labels.Rows name them.
func Scatter(x, y *Tensor, labels Labels) *Figure { return must(view.Scatter(x, y, labels)) }

// Highlight draws tokens' texts, such as a trace's Pieces, coloured by values [tokens]. With values [rows, tokens]
// the reader chooses a row, which labels.Rows name. With one value fewer than tokens, as LogProbs gives, the first
// token is left uncoloured.
func Highlight(pieces []string, values *Tensor, labels Labels) *Figure {
	return must(view.Highlight(pieces, values, labels))
}

// Table lays out rows of values under a header. Its Save writes a .png or a .csv file.
func Table(header []string, rows [][]any) *Figure { return must(view.Table(header, rows)) }

// Draw returns the figure that Show displays for a value of this package, so that it can be saved: Draw(x).Save("x.png").
func Draw(value any) *Figure {
	if pointer := reflect.ValueOf(value); pointer.Kind() == reflect.Pointer && pointer.IsNil() {
		value = nil
	}
	switch v := value.(type) {
	case *Figure:
		return v
	case *Tensor:
		return view.Tensor(v, originOf(v))
	case *Model:
		return view.Model(v.inner)
	case *VAE:
		return view.VAE(v.inner)
	case *Picture:
		return Gallery([]*Picture{v}, v.String())
	case *Trace:
		return must(view.Trace(v.inner))
	case Traces:
		return must(view.Traces(unwrapTraces(v)))
	case []*Generation:
		return view.Generations(each(v, unwrapGeneration))
	case *Sweep:
		return must(view.Sweep(v))
	case *Lens:
		return view.Lens(v)
	case *Parts:
		return must(view.Parts(v))
	case *Training:
		return Plot(v.Losses, Labels{Title: v.String(), X: "step", Y: "loss"})
	case []Example:
		return view.Examples(v)
	case []Reading:
		return view.Readings(v)
	case *Generation:
		return v.draw()
	case *Comparison:
		return view.Comparison(v.Comparison, comparedKernels.get(v.Comparison))
	case *Profile:
		return view.Profile(v, profiledKernels.get(v))
	case *Benchmark:
		return view.Benchmark(v.Benchmark)
	case []PathEntry:
		return view.Paths(v)
	case *KernelPath:
		return view.Path(v.KernelPath)
	case []PathChange:
		return view.Diff(v)
	case *Plan:
		return view.Plan(v)
	case *Shader:
		return view.Kernel(v.Shader)
	case *KernelCheck:
		return view.KernelCheck(v.KernelCheck)
	case *Tuning:
		return view.Tuning(v.Tuning)
	case *KernelFault:
		return view.KernelFault(v)
	}
	panic(fmt.Errorf("Draw has no figure for a value of type %T: %w", value, errors.ErrUnsupported))
}
