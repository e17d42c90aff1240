// Package chat turns a conversation into the prompt that a model was trained on, with the model's own Jinja template.
package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/dopplernb/dopplernb/engine/internal/chat/jinja"
)

// ErrAbsent is the error for a model that has no template.
var ErrAbsent = errors.New("no chat template")

// Message is one turn of a conversation.
type Message struct {
	Role    string
	Content string
	// Parts, when set, replace Content.
	Parts []Part
}

// Part is a piece of a message. Its Type is "text" or "image".
type Part struct {
	Type, Text string
}

// MarshalJSON gives the part as templates expect it.
func (p Part) MarshalJSON() ([]byte, error) {
	part := struct {
		Type string  `json:"type"`
		Text *string `json:"text,omitempty"`
	}{Type: p.Type}
	if p.Type == "text" {
		part.Text = &p.Text
	}
	return json.Marshal(part)
}

// Template is a model's chat template, safe for concurrent use.
type Template struct {
	origin        string
	plain, tools  *jinja.Template // tools is nil unless the model has a template of its own for them
	sources       map[string]string
	specialTokens map[string]string
	needsParts    func() bool
}

// New parses a model's templates, by name: "default", and perhaps "tool_use". Messages name them
// by origin. specialTokens holds the variables such as bos_token.
func New(origin string, sources, specialTokens map[string]string) (*Template, error) {
	if len(sources) == 0 {
		return nil, fmt.Errorf("%s has %w, so it is probably not tuned for chats; "+
			"use Generate, or an instruction-tuned model", origin, ErrAbsent)
	}
	source, ok := sources["default"]
	if !ok {
		return nil, fmt.Errorf("%s has the chat templates %s, but none named default", origin, strings.Join(slices.Sorted(maps.Keys(sources)), ", "))
	}
	t := &Template{origin: origin, sources: sources, specialTokens: specialTokens}
	t.needsParts = sync.OnceValue(t.probe)
	var err error
	if t.plain, err = jinja.Parse(source); err == nil && sources["tool_use"] != "" {
		t.tools, err = jinja.Parse(sources["tool_use"])
	}
	if err != nil {
		return nil, t.wrap(err)
	}
	return t, nil
}

// Sources returns the templates as New was given them.
func (t *Template) Sources() map[string]string { return maps.Clone(t.sources) }

// AddTokens gives a template the variables such as bos_token that it lacks. It must come before any Render.
func (t *Template) AddTokens(tokens map[string]string) {
	all := maps.Collect(maps.All(tokens))
	maps.Copy(all, t.specialTokens)
	t.specialTokens = all
}

// Render returns the prompt for the assistant's next turn, as transformers' apply_chat_template does with
// add_generation_prompt. variables, such as enable_thinking or tools, are passed on, and override any other.
// With ContinueVariable among them, the prompt ends inside the last message instead.
//
// The result already holds any BOS token, so encode it with EncodeBare.
func (t *Template) Render(messages []Message, variables map[string]any) (string, error) {
	if len(messages) == 0 {
		return "", errors.New("a chat needs at least one message")
	}
	turns := make([]turn, len(messages))
	for i, message := range messages {
		if message.Role == "" {
			return "", fmt.Errorf(`message %d has no role; the usual ones are "system", "user" and "assistant"`, i)
		}
		if !utf8.ValidString(message.Content) || slices.ContainsFunc(message.Parts, func(p Part) bool { return !utf8.ValidString(p.Text) }) {
			return "", fmt.Errorf("message %d is not valid UTF-8; convert it first, or mend it with strings.ToValidUTF8", i)
		}
		switch {
		case len(message.Parts) > 0:
			turns[i] = turn{message.Role, message.Parts}
		case t.needsParts():
			turns[i] = turn{message.Role, []Part{{Type: "text", Text: message.Content}}}
		default:
			turns[i] = turn{message.Role, message.Content}
		}
	}
	if open, err := continues(variables); err != nil {
		return "", err
	} else if open {
		return t.renderOpen(turns, variables)
	}
	return t.render(turns, variables, true)
}

// turn is a message as templates see it. Its content is a string or a list of parts.
type turn struct {
	Role    string `json:"role"`
	Content any    `json:"content"`
}

// probe reports whether the template shows text only when it comes as a part. Some
// vision models' templates loop over any content, and so silently drop a plain string.
func (t *Template) probe() bool {
	const sample = "Is this text shown?"
	shows := func(content any) bool {
		text, _ := t.render([]turn{{"user", content}}, nil, true) // a failure shows nothing
		return strings.Contains(text, sample)
	}
	return !shows(sample) && shows([]Part{{Type: "text", Text: sample}})
}

func (t *Template) render(turns []turn, variables map[string]any, startsReply bool) (string, error) {
	all := map[string]any{"messages": turns, "add_generation_prompt": startsReply, "tools": nil, "documents": nil}
	for name, token := range t.specialTokens {
		all[name] = token
	}
	maps.Copy(all, variables)
	delete(all, ContinueVariable) // transformers does not pass it on
	template := t.plain
	if all["tools"] != nil && t.tools != nil {
		template = t.tools
	}
	text, err := template.Render(all)
	if err != nil {
		return "", t.wrap(err)
	}
	return text, nil
}

func (t *Template) wrap(err error) error {
	return fmt.Errorf("the chat template in %s: %w", t.origin, err)
}
