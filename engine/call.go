package engine

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/model"
)

// holder is a Model or a VAE.
type holder interface {
	held() (*model.Model, error)
}

func (m *Model) held() (*model.Model, error) {
	if m == nil || m.model == nil {
		return nil, errors.New("the model is empty: make it with Load")
	}
	return m.model, nil
}

func (v *VAE) held() (*model.Model, error) {
	if v == nil || v.model == nil {
		return nil, errors.New("the VAE is empty: make it with LoadVAE")
	}
	return v.model, nil
}

// within does the work of the call named in, with its options read, and the model's memory and files kept in place.
func within[T any](h holder, in string, options []Option, work func(*call.Settings) (T, error)) (none T, err error) {
	m, err := h.held()
	if err != nil {
		return none, err
	}
	return holding([]*model.Model{m}, func() (T, error) {
		s := &call.Settings{Variant: m.Variant}
		if err := take(s, in, options); err != nil {
			return none, err
		}
		return work(s)
	})
}

// holding does some work with the models' memory and files kept in place. It fails if a file changes meanwhile.
func holding[T any](models []*model.Model, work func() (T, error)) (none T, err error) {
	for _, m := range models {
		if err := m.Enter(); err != nil {
			return none, err
		}
		defer m.Leave()
	}
	result, err := work()
	for _, m := range models {
		if changed := m.CheckFiles(); changed != nil {
			return none, changed
		}
	}
	return result, err
}

// predicting is within for a call that needs an output head.
func predicting[T any](m *Model, in string, options []Option, work func(*call.Settings) (T, error)) (T, error) {
	return within(m, in, options, func(s *call.Settings) (none T, err error) {
		if err := m.model.RequireLogits(); err != nil {
			return none, err
		}
		return work(s)
	})
}

// convert turns what an internal package returned into the API's own types.
func convert[From, To any](values []From, one func(From) To) []To {
	var converted []To
	for _, value := range values {
		converted = append(converted, one(value))
	}
	return converted
}

// table lines up rows of cells that tabs separate.
func table(rows []string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, strings.Join(rows, "\n"))
	w.Flush()
	return text.String()
}
