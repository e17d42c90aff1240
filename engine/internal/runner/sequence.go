package runner

import (
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// Sequence is one of the many texts that a call runs. Its functions may be nil.
type Sequence struct {
	Prompt int // the index of its prompt among the call's; several sequences may have the same
	Tokens []int
	Data   any // for the work's Supply
	// Continuation is how many of Tokens follow the prompt, from whose end a negative position counts.
	Continuation int

	// Wants and Observe stand for the work's, and go by positions in the sequence.
	Wants   func(position int) bool
	Observe func(Rows) error
	// Ended is called once all of it has run.
	Ended func() error

	// Later is the most tokens that are decoded after it. Next gives each, once all before it has run, or ends it.
	Later int
	Next  func() (token int, ok bool, err error)
}

func (s *Sequence) wants(position int) bool { return s.Wants == nil || s.Wants(position) }

func (s *Sequence) end() error {
	if s.Ended == nil {
		return nil
	}
	return s.Ended()
}

// Segment is the rows of one sequence that a batch holds.
type Segment struct {
	*Sequence
	Length   int // of its prompt
	From, To int // positions
	First    int // the slot of position zero

	lane   int
	tokens []int // so far
}

// Place is one row of a batch.
type Place struct {
	*Segment
	Position int
}

// Admit refuses prompts for which the model's changes have no data, or data that does not fit.
// A count of zero says that their number is not known yet.
func (m *Model) Admit(count int, sequences ...*Sequence) error {
	for _, c := range m.Changes {
		if count > 0 && c.Prompts > 0 && c.Prompts != count {
			return fmt.Errorf("the edit of %s has data for %s, but this call has %d",
				c.Name, quantity.Counted(c.Prompts, "prompt"), count)
		}
		if c.FitsCount == nil {
			continue
		}
		if err := c.FitsCount(count); err != nil {
			return fmt.Errorf("the edit of %s: %w", c.Name, err)
		}
	}
	for _, s := range sequences {
		if err := m.admit(s.Prompt, len(s.Tokens)-s.Continuation, s.Continuation+s.Later); err != nil {
			return fmt.Errorf("prompt %d: %w", s.Prompt, err)
		}
	}
	return nil
}

func (m *Model) admit(prompt, length, later int) error {
	for _, c := range m.Changes {
		if c.Prompts > 0 && prompt >= c.Prompts {
			return fmt.Errorf("the edit of %s has data for only %s", c.Name, quantity.Counted(c.Prompts, "prompt"))
		}
		if c.Fits == nil {
			continue
		}
		if err := c.Fits(prompt, length, later); err != nil {
			return fmt.Errorf("the edit of %s: %w", c.Name, err)
		}
	}
	return nil
}

// Alone reports whether a sequence has to run by itself: for the sake of a user's kernel, or since its rotations
// follow its length.
func (m *Model) Alone(s *Sequence) bool {
	return m.OneSequence[graph.Prefill] != "" ||
		s.Later > 0 && m.OneSequence[graph.Decode] != "" ||
		m.Graph.Stretches(len(s.Tokens)+s.Later)
}

// WarnOfKernel says, if so, that a kernel of the user's keeps sequences from running together in some phases.
func (m *Model) WarnOfKernel(listener Listener, phases ...graph.Phase) {
	for _, phase := range phases {
		if name := m.OneSequence[phase]; name != "" {
			listener.Warn(fmt.Sprintf(`the prompts run one at a time, since the kernel %s may assume one sequence in %v: `+
				`if it goes by rows[t] alone, add the line "//! batches" to its header`, name, phase))
			return
		}
	}
}

// WarnOfNoDecode is for a call that runs no decode step. It says, if so, that an edit is limited to those.
func (m *Model) WarnOfNoDecode(listener Listener) {
	for _, c := range m.Changes {
		if c.OnlyDecode {
			listener.Warn(fmt.Sprintf("the edit of %s has no effect here: "+
				"it is limited to DecodePhase, and this call runs no decode step", c.Name))
			return
		}
	}
}

// Text returns the sequence as the prompt of a run of its own.
func (s *Sequence) Text() Prompt {
	p := Text(s.Tokens)
	p.Sequence, p.Later = s, s.Later
	return p
}

// alone returns the work as it is for a run of one sequence.
func (w Work) alone(s *Sequence) Work {
	w.Wants, w.Observe = s.Wants, s.Observe
	return w
}
