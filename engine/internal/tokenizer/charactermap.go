package tokenizer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// maxMapGrowth is how many times longer a character map may make a text. NFKC's worst, U+FDFA, goes from 3 bytes to 33.
const maxMapGrowth = 12

var errBadMap = errors.New("the precompiled_charsmap is corrupt")

// characterMap is SentencePiece's table of replacements, which tokenizer.json calls Precompiled.
// Its file form is the trie's size in bytes, the trie, and the replacements, each ended by a zero byte.
type characterMap struct {
	trie         []node
	replacements string
}

// node is an entry in a double-array trie: a node's child for a byte is at its own index, xor its offset, xor the byte.
// The child for a zero byte is a leaf, which holds where the replacement starts.
type node uint32

const leafBit = 1 << 31

func (n node) isFor(b byte) bool { return n&(leafBit|0xFF) == node(b) }
func (n node) hasLeaf() bool     { return n&(1<<8) != 0 }
func (n node) value() int        { return int(n &^ leafBit) }

func (n node) offset() int {
	if n&(1<<9) != 0 {
		return int(n>>10) << 8
	}
	return int(n >> 10)
}

func newCharacterMap(data []byte) (normalizer, error) {
	const word = 4
	if len(data) == 0 {
		return func(text string) (string, error) { return text, nil }, nil
	}
	if len(data) < word {
		return nil, errBadMap
	}
	size, data := int(binary.LittleEndian.Uint32(data)), data[word:]
	if size < word || size > len(data) || !utf8.Valid(data[size:]) {
		return nil, errBadMap
	}
	m := &characterMap{make([]node, size/word), string(data[size:])}
	for i := range m.trie {
		m.trie[i] = node(binary.LittleEndian.Uint32(data[i*word:]))
	}
	return m.normalize, nil
}

// normalize goes by graphemes as tokenizers does, although SentencePiece takes the longest match anywhere.
func (m *characterMap) normalize(text string) (string, error) {
	const longestWhole = 5 // bytes; a longer grapheme is looked up a character at a time
	var out strings.Builder
	for clusters := graphemes.FromString(text); clusters.Next(); {
		grapheme := clusters.Value()
		if len(grapheme) <= longestWhole {
			if replaced, found, err := m.lookUp(grapheme); err != nil {
				return "", err
			} else if found {
				out.WriteString(replaced)
				continue
			}
		}
		for _, r := range grapheme {
			replaced, _, err := m.lookUp(string(r))
			if err != nil {
				return "", err
			}
			out.WriteString(replaced)
		}
	}
	return out.String(), nil
}

// lookUp returns the replacement for the shortest start of key that has one, or else key.
func (m *characterMap) lookUp(key string) (replaced string, found bool, err error) {
	at := m.trie[0].offset()
	for _, b := range []byte(key) {
		at ^= int(b)
		if b == 0 || at >= len(m.trie) || !m.trie[at].isFor(b) {
			break
		}
		parent := m.trie[at]
		at ^= parent.offset()
		if !parent.hasLeaf() {
			continue
		}
		if at >= len(m.trie) || m.trie[at].value() >= len(m.replacements) {
			return "", false, errBadMap
		}
		replaced, _, _ = strings.Cut(m.replacements[m.trie[at].value():], "\x00")
		if len(replaced) > maxMapGrowth*len(key) || !utf8.ValidString(replaced) {
			return "", false, fmt.Errorf("%w: it has %d bytes in place of %q", errBadMap, len(replaced), key)
		}
		return replaced, true, nil
	}
	return key, false, nil
}
