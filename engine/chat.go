package engine

import (
	"context"
	"errors"
	"fmt"
	"image"

	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Message is one turn of a chat.
type Message struct {
	Role    string // "system", "user" or "assistant"
	Content string
}

// Chat generates the assistant's reply, through the model's chat template. The prompt is a user's message as a string,
// or the whole conversation as a []Message. Whatever it shares with the last chat is not run again, unless tensors are kept or patched.
func (m *Model) Chat(ctx context.Context, prompt any, options ...Option) (*Generation, error) {
	s, err := m.begin(inChat, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	ids, err := m.render(prompt, s.templateValues, s.pictures)
	if err == nil {
		m, ids, err = m.prompted(ctx, ids, s)
	}
	if err != nil {
		return nil, err
	}
	return m.generate(ctx, ids, s, func(work runner.Work) (*runner.Sequence, int, error) {
		if len(work.Keep) > 0 {
			return m.runner.Begin(s.warn), 0, nil
		}
		work.Keep = []string{runner.Logits} // so that the pinned plan does the work
		return m.runner.Resume(ctx, ids, work, s.warn, func() int {
			// A template may write the start of this reply differently once it is history.
			history, _ := m.render(prompt, with(s.templateValues, "add_generation_prompt", any(false)), s.pictures) // if it fails, nothing is saved
			return runner.SharedPrefix(history, ids)
		})
	})
}

// ChatPrompt returns the token ids that Chat would continue, for Trace, Logits or Compare.
func (m *Model) ChatPrompt(prompt any, options ...Option) ([]int, error) {
	s, err := m.begin(inChatPrompt, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	return m.render(prompt, s.templateValues, s.pictures)
}

func (m *Model) render(prompt any, values map[string]any, pictures []image.Image) ([]int, error) {
	var messages []chat.Message
	switch prompt := prompt.(type) {
	case string:
		if prompt != "" {
			messages = []chat.Message{{Role: "user", Content: prompt}}
		}
	case []Message:
		for _, message := range prompt {
			if message.Role == "" {
				return nil, errors.New(`a message has no Role: use "system", "user" or "assistant"`)
			}
			messages = append(messages, chat.Message{Role: message.Role, Content: message.Content})
		}
	default:
		return nil, fmt.Errorf("a chat is a string or a []Message, not %T", prompt)
	}
	if messages == nil {
		return nil, errEmptyPrompt
	}
	template, err := m.family.files.Chat()
	if err != nil {
		return nil, err
	}
	var text string
	if m.vision != nil || len(pictures) > 0 {
		text, err = m.renderPictures(template, messages, values, pictures)
	} else {
		text, err = template.Render(messages, values)
	}
	if err != nil {
		return nil, err
	}
	t, err := m.family.files.Tokenizer()
	if err != nil {
		return nil, err
	}
	return t.EncodeBare(text) // the template has written any beginning token itself
}
