package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// ContinueVariable is the variable that has Render leave the last message open. Its value is true or "content".
const ContinueVariable = "continue_final_message"

// endMark shows where the last message ends in what a template wrote. Its space shows whether the template trims.
const endMark = "CONTINUE_FINAL_MESSAGE_TAG "

// continues reports whether the variables ask for the last message to be left open.
func continues(variables map[string]any) (bool, error) {
	switch value := variables[ContinueVariable]; value {
	case nil, false:
		return false, nil
	case true, "content":
		if variables["add_generation_prompt"] == true {
			return false, errors.New("the last message cannot be continued while add_generation_prompt starts a new one")
		}
		return true, nil
	default:
		return false, fmt.Errorf(`%s is %#v, and must be true, false or "content"`, ContinueVariable, value)
	}
}

// renderOpen renders a chat up to the end of its last message's text.
func (t *Template) renderOpen(turns []turn, variables map[string]any) (string, error) {
	var message string
	switch last := &turns[len(turns)-1]; content := last.Content.(type) {
	case string:
		message, last.Content = content, content+endMark
	case []Part:
		parts := slices.Clone(content)
		at := len(parts) - 1
		for at >= 0 && parts[at].Type != "text" {
			at--
		}
		if at < 0 {
			return "", errors.New("the last message has no text to continue")
		}
		message = parts[at].Text
		parts[at].Text += endMark
		last.Content = parts
	}
	text, err := t.render(turns, variables, false)
	if err != nil {
		return "", err
	}
	end := strings.LastIndex(text, strings.TrimSpace(endMark))
	if end < 0 || !strings.Contains(text, strings.TrimSpace(message)) {
		return "", t.wrap(errors.New("it does not write the last message as it was given, so that cannot be continued"))
	}
	if strings.HasPrefix(text[end:], endMark) {
		return text[:end], nil
	}
	return strings.TrimRightFunc(text[:end], unicode.IsSpace), nil
}
