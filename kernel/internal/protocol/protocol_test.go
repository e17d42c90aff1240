package protocol

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fromPython is what jupyter_client's Session(key=b"secret").sign gives for these four parts.
var fromPython = [][]byte{
	[]byte("route"), []byte(delimiter), []byte("3503953171427906fe9a993e614b9e9d6a3085e53e24d501e2ec19faa7a7827e"),
	[]byte(`{"msg_id":"1","msg_type":"execute_request","subshell_id":null}`), []byte("{}"), []byte("{}"), []byte(`{"code":"1"}`),
}

func newSigner(t testing.TB, key string) *Signer {
	signer, err := NewSigner("hmac-sha256", key)
	require.NoError(t, err)
	return signer
}

func TestAMessageFromPythonIsAcceptedOnceAndQuotedExactly(t *testing.T) {
	signer := newSigner(t, "secret")
	route, message, err := signer.Decode(Shell, fromPython)
	require.NoError(t, err)
	assert.Equal(t, "execute_request", message.Type)
	assert.Equal(t, fromPython, signer.Encode(route, message))

	reply := New("kernel", Shell, "execute_reply", message, Content{})
	assert.Equal(t, fromPython[3], []byte(reply.Parent))
	assert.Equal(t, "1", reply.ParentID())

	_, _, err = signer.Decode(Shell, fromPython)
	require.ErrorContains(t, err, "already received")
}

func TestAChangedOrShortMessageIsRefused(t *testing.T) {
	for index := 1; index < len(fromPython); index++ {
		changed := slices.Clone(fromPython)
		changed[index] = append([]byte(" "), changed[index]...)
		_, _, err := newSigner(t, "secret").Decode(Shell, changed)
		require.Error(t, err, "frame %d changed", index)
		_, _, err = newSigner(t, "secret").Decode(Shell, fromPython[:index])
		require.Error(t, err, "%d frames", index)
	}
	_, _, err := newSigner(t, "other").Decode(Shell, fromPython)
	require.ErrorContains(t, err, "signature")
	_, err = NewSigner("hmac-md5", "secret")
	require.ErrorContains(t, err, "hmac-md5")
}

func TestPartsMustBeObjectsAndTheHeaderMustNameTheMessage(t *testing.T) {
	header := string(fromPython[3])
	for _, parts := range [][2]string{{"{}", "{}"}, {`{"msg_id":1,"msg_type":"a"}`, "{}"}, {header, "[]"}, {header, "{"}, {header, "{\"a\":\"\xff\"}"}} {
		_, err := Parse(Shell, []byte(parts[0]), nil, nil, []byte(parts[1]))
		require.Error(t, err, parts)
	}
}

// Whatever is accepted can be answered with valid JSON, and survives being sent on.
func FuzzDecode(f *testing.F) {
	f.Add(bytes.Join(fromPython, []byte{0}))
	f.Add([]byte(delimiter))
	f.Fuzz(func(t *testing.T, joined []byte) {
		signer := newSigner(t, "")
		route, message, err := signer.Decode(Shell, bytes.Split(joined, []byte{0}))
		if err != nil {
			return
		}
		for _, part := range New("kernel", Shell, "reply", message, message.Content).Parts() {
			require.True(t, json.Valid(part))
		}
		_, again, err := signer.Decode(Shell, signer.Encode(route, message))
		require.NoError(t, err)
		require.Equal(t, message, again)
	})
}
