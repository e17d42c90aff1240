package kerneltest

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

// Patience is how long a test waits for anything. It only turns a hang into a failure.
const Patience = time.Minute

// Client sends requests and sorts what comes back by the request that caused it.
type Client struct {
	t       *testing.T
	send    func(protocol.Message)
	inbox   chan protocol.Message
	pending map[string]*Exchange
}

// Exchange is a request and all that has answered it.
type Exchange struct {
	client *Client
	// Reply is the content of the reply, once that has come.
	Reply map[string]any
	// Messages are the other messages, in order.
	Messages []Received
	idle     bool
}

// Received is a message and its decoded content.
type Received struct {
	protocol.Message
	Fields map[string]any
}

// NewClient returns a client that sends with send. The transport passes what it receives to Receive.
func NewClient(t *testing.T, send func(protocol.Message)) *Client {
	return &Client{t: t, send: send, inbox: make(chan protocol.Message, 1<<14), pending: map[string]*Exchange{}}
}

// Receive takes a message from the kernel, on any goroutine.
func (c *Client) Receive(message protocol.Message) { c.inbox <- message }

// Send sends a message without waiting for its answer.
func (c *Client) Send(channel protocol.Channel, messageType string, content any) *Exchange {
	message := protocol.New("test", channel, messageType, protocol.Message{}, content)
	exchange := &Exchange{client: c}
	c.pending[message.ID] = exchange
	c.send(message)
	return exchange
}

// Ask sends a shell request and returns its reply.
func (c *Client) Ask(messageType string, content protocol.Content) map[string]any {
	c.t.Helper()
	return c.Send(protocol.Shell, messageType, content).Wait().Reply
}

// Start sends a cell without waiting for its end.
func (c *Client) Start(code string) *Exchange {
	return c.Send(protocol.Shell, "execute_request", protocol.Content{"code": code, "allow_stdin": true})
}

// Try runs a cell to its end.
func (c *Client) Try(code string) *Exchange {
	c.t.Helper()
	return c.Start(code).Wait()
}

// Run runs a cell that must succeed, and returns its Text.
func (c *Client) Run(code string) string {
	c.t.Helper()
	exchange := c.Try(code)
	require.Equal(c.t, "ok", exchange.Reply["status"], "%s\n%s%s", code, exchange.Text(), exchange.Traceback())
	return exchange.Text()
}

// Fail runs a cell that must fail, and returns its Traceback.
func (c *Client) Fail(code string) string {
	c.t.Helper()
	exchange := c.Try(code)
	require.Equal(c.t, "error", exchange.Reply["status"], "%s\n%s", code, exchange.Text())
	return exchange.Traceback()
}

// Wait returns when both the reply and the idle status have come.
func (e *Exchange) Wait() *Exchange {
	e.client.t.Helper()
	return e.Until(func() bool { return e.idle && e.Reply != nil })
}

// WaitFor returns when the Text holds the given piece.
func (e *Exchange) WaitFor(piece string) *Exchange {
	e.client.t.Helper()
	return e.Until(func() bool { return strings.Contains(e.Text(), piece) })
}

// Until reads messages until a condition holds.
func (e *Exchange) Until(holds func() bool) *Exchange {
	c := e.client
	c.t.Helper()
	for deadline := time.After(Patience); !holds(); {
		select {
		case message := <-c.inbox:
			c.file(message)
		case <-deadline:
			c.t.Fatalf("still waiting after %v, with messages %v, text %q and reply %v", Patience, e.Types(), e.Text(), e.Reply)
		}
	}
	return e
}

func (c *Client) file(message protocol.Message) {
	exchange := c.pending[message.ParentID()]
	if exchange == nil {
		return
	}
	received := Received{Message: message}
	require.NoError(c.t, json.Unmarshal(message.Content, &received.Fields))
	if strings.HasSuffix(message.Type, "_reply") {
		exchange.Reply = received.Fields
		return
	}
	exchange.Messages = append(exchange.Messages, received)
	exchange.idle = exchange.idle || received.Fields["execution_state"] == "idle"
}

// Types lists the types of the Messages.
func (e *Exchange) Types() []string {
	var types []string
	for _, message := range e.Messages {
		types = append(types, message.Type)
	}
	return types
}

// All returns the contents of the Messages of one type.
func (e *Exchange) All(messageType string) []map[string]any {
	var contents []map[string]any
	for _, message := range e.Messages {
		if message.Type == messageType {
			contents = append(contents, message.Fields)
		}
	}
	return contents
}

// Text is the output in order: streams and results as they are, and the text of a display in angle brackets.
func (e *Exchange) Text() string {
	var text strings.Builder
	for _, message := range e.Messages {
		data, _ := message.Fields["data"].(map[string]any)
		plain, _ := data["text/plain"].(string)
		switch message.Type {
		case "stream":
			text.WriteString(message.Fields["text"].(string))
		case "execute_result":
			text.WriteString(plain)
		case "display_data":
			text.WriteString("<" + plain + ">")
		}
	}
	return text.String()
}

// Traceback joins the lines of the reply's traceback.
func (e *Exchange) Traceback() string {
	lines, _ := e.Reply["traceback"].([]any)
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(line.(string) + "\n")
	}
	return text.String()
}
