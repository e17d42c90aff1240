package prompt

import (
	"errors"
	"fmt"
	"image"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/model"
)

// imageMark is where a picture goes in a message.
const imageMark = "<image>"

// Chat returns the token ids of a user's message, or of a whole conversation, through the model's chat template.
func Chat(m *model.Model, value any, values map[string]any, pictures []image.Image) ([]int, error) {
	messages, err := readMessages(value)
	if err != nil {
		return nil, err
	}
	template, err := m.Files().Chat()
	if err != nil {
		return nil, err
	}
	t, err := m.Files().Tokenizer()
	if err != nil {
		return nil, err
	}
	cuts, err := cutPictures(m, pictures)
	if err != nil {
		return nil, err
	}
	if m.Vision != nil {
		if err := markPictures(messages, len(cuts)); err != nil {
			return nil, err
		}
	}
	text, err := template.Render(messages, values)
	if err == nil && m.Vision != nil {
		text, err = expandPlaceholders(text, t.Spelling(m.Vision.Token), cuts)
	}
	if err != nil {
		return nil, err
	}
	return t.EncodeBare(text) // the template has written any beginning token itself
}

// Conversation is Chat for a study, which refuses a misspelt role.
func Conversation(m *model.Model, messages []chat.Message, values map[string]any) ([]int, error) {
	if err := checkRoles(messages); err != nil {
		return nil, err
	}
	return Chat(m, messages, values, nil)
}

// WarnOfRoles is for Chat and ChatPrompt, which are promised to take any role.
func WarnOfRoles(value any, s *call.Settings) {
	messages, _ := value.([]chat.Message)
	if err := checkRoles(messages); err != nil {
		s.Warn(err.Error())
	}
}

// checkRoles refuses a usual role in another case, or with spaces. Any other may be the template's own.
func checkRoles(messages []chat.Message) error {
	for i, message := range messages {
		meant := strings.ToLower(strings.TrimSpace(message.Role))
		if meant != message.Role && slices.Contains([]string{"system", "user", "assistant", "tool"}, meant) {
			return fmt.Errorf("message %d has the Role %q, which a chat template does not take for %q",
				i, message.Role, meant)
		}
	}
	return nil
}

func readMessages(value any) ([]chat.Message, error) {
	switch value := value.(type) {
	case string:
		if value != "" {
			return []chat.Message{{Role: "user", Content: value}}, nil
		}
	case []chat.Message:
		if slices.ContainsFunc(value, func(message chat.Message) bool { return message.Role == "" }) {
			return nil, errors.New(`a message has no Role: use "system", "user" or "assistant"`)
		}
		if len(value) > 0 {
			return slices.Clone(value), nil
		}
	default:
		err := fmt.Errorf("a chat is a string or a []Message, not %s", call.TypeOf(value))
		if isMany(value) {
			err = fmt.Errorf("%w; many go to ChatAll", err)
		}
		return nil, err
	}
	return nil, errEmpty
}

// markPictures cuts messages into parts of text and places for that many pictures.
// Some templates of models that read pictures take only such lists, even for plain text.
func markPictures(messages []chat.Message, pictures int) error {
	marks := 0
	for _, message := range messages {
		marks += strings.Count(message.Content, imageMark)
	}
	first := slices.IndexFunc(messages, func(m chat.Message) bool { return m.Role == "user" })
	if marks == 0 && first >= 0 {
		messages[first].Content = strings.Repeat(imageMark, pictures) + messages[first].Content
	} else if marks != pictures {
		return fmt.Errorf("the messages have places for %d pictures, but %d were given: "+
			"write %s once for each Image, or not at all", marks, pictures, imageMark)
	}
	for i, message := range messages {
		for j, text := range strings.Split(message.Content, imageMark) {
			if j > 0 {
				messages[i].Parts = append(messages[i].Parts, chat.Part{Type: "image"})
			}
			if text != "" || message.Content == "" {
				messages[i].Parts = append(messages[i].Parts, chat.Part{Type: "text", Text: text})
			}
		}
	}
	return nil
}

// expandPlaceholders gives each picture, where the template wrote one placeholder, one for each of its tokens.
func expandPlaceholders(text, placeholder string, cuts []cutPicture) (string, error) {
	pieces := strings.Split(text, placeholder)
	if placeholder == "" || len(pieces) != len(cuts)+1 {
		return "", fmt.Errorf("for %d pictures, the chat template wrote the placeholder %q %d times: "+
			"keep it out of the messages, and pictures out of system messages", len(cuts), placeholder, len(pieces)-1)
	}
	for i, c := range cuts {
		pieces[i] += c.Text(strings.Repeat(placeholder, c.grid.X*c.grid.Y))
	}
	return strings.Join(pieces, ""), nil
}
