package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"image"
	"reflect"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/plot"

	"github.com/dopplernb/dopplernb/kernel/display"
	"github.com/dopplernb/dopplernb/kernel/internal/link"
	"github.com/dopplernb/dopplernb/kernel/internal/render"
)

// This file and Input make the worker an extension.Host.

func (w *worker) Context() context.Context {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.running != nil {
		return w.running.context
	}
	return w.background
}

func (w *worker) Show(value any) { w.show(link.Display, "", value) }

func (w *worker) Update(id string, value any) { w.show(link.Display, id, value) }

func (w *worker) Clear() { w.send(link.Event{Kind: link.Clear}) }

func (w *worker) Define(name string, value any) error { return w.cells.Define(name, value) }

func (w *worker) show(kind link.Kind, id string, value any) {
	if event := encode(w.render(value)); len(event.Data) > 0 {
		event.Kind, event.ID = kind, id
		w.send(event)
	}
}

func (w *worker) render(value any) display.Bundle {
	if pointer := reflect.ValueOf(value); pointer.Kind() == reflect.Pointer && pointer.IsNil() {
		return render.Value(value)
	}
	if w.extension.Render != nil {
		if bundle, known := w.extension.Render(value); known {
			return bundle
		}
	}
	switch value := value.(type) {
	case display.Bundle:
		return value
	case *plot.Plot:
		return render.Plot(value)
	case mat.Matrix:
		return render.Matrix(value)
	case image.Image:
		return render.Image(value)
	default:
		return render.Value(value)
	}
}

// encode turns a bundle that JSON cannot hold, such as one with a NaN, into a text that says so.
func encode(bundle display.Bundle) link.Event {
	data, err := encodeForms(bundle.Data)
	var metadata map[string]json.RawMessage
	if err == nil {
		metadata, err = encodeForms(bundle.Metadata)
	}
	if err != nil {
		return encode(display.Text(err.Error()))
	}
	return link.Event{Data: data, Metadata: metadata}
}

func encodeForms(forms map[string]any) (encoded map[string]json.RawMessage, err error) {
	encoded = map[string]json.RawMessage{}
	for mime, form := range forms {
		if encoded[mime], err = json.Marshal(form); err != nil {
			return nil, fmt.Errorf("cannot show %s: %w", mime, err)
		}
	}
	return encoded, nil
}
