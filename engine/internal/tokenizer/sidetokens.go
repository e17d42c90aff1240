package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// standardKeys name the special tokens that every tokenizer may have, in the order in which new ones get their ids.
var standardKeys = strings.Fields("bos_token eos_token unk_token sep_token pad_token cls_token mask_token")

// sideToken is a token as the files beside a tokenizer write it: its text, or an object with its flags.
type sideToken struct {
	AddedToken
	saysNormalized bool
}

// UnmarshalJSON reads either form. Null leaves it empty.
func (s *sideToken) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, &s.Content)
	}
	var stated struct{ Normalized *bool }
	err := cmp.Or(json.Unmarshal(data, &s.AddedToken), json.Unmarshal(data, &stated))
	s.saysNormalized = stated.Normalized != nil
	return err
}

// as returns the token, which is sought in the normalised text unless it is special or says otherwise.
func (s sideToken) as(special bool) AddedToken {
	token := s.AddedToken
	token.Special = special
	if !s.saysNormalized {
		token.Normalized = !special
	}
	return token
}

// sideTokens is the tokens that tokenizer_config.json, special_tokens_map.json and added_tokens.json declare.
type sideTokens struct {
	numbered map[int]AddedToken
	named    map[string]AddedToken // by keys such as "bos_token"
	keys     []string              // of named, in order
	extra    []AddedToken
	complete bool // numbered is added_tokens_decoder, beside which the two older files are not read
}

// readSideTokens reads them as transformers does.
func (r *reading) readSideTokens() error {
	r.named, r.numbered, r.keys = map[string]AddedToken{}, map[int]AddedToken{}, slices.Clone(standardKeys)
	if err := r.readDeclarations(configFile); err != nil || r.complete {
		return err
	}
	if err := r.readDeclarations(tokenMapFile); err != nil {
		return err
	}
	var ids map[string]int
	if err := r.readIfThere(addedFile, &ids); err != nil {
		return err
	}
	special := map[string]bool{}
	for _, token := range slices.AppendSeq(slices.Clone(r.extra), maps.Values(r.named)) {
		special[token.Content] = true
	}
	for _, text := range slices.Sorted(maps.Keys(ids)) {
		r.numbered[ids[text]] = AddedToken{Content: text, Special: special[text], Normalized: !special[text]}
	}
	return nil
}

func (r *reading) readDeclarations(file string) error {
	var contents json.RawMessage
	if err := r.readIfThere(file, &contents); err != nil || contents == nil {
		return err
	}
	if err := r.declare(contents); err != nil {
		return fmt.Errorf("%s: %w", r.path(file), err)
	}
	return nil
}

func (s *sideTokens) declare(contents json.RawMessage) error {
	var file struct {
		Numbered   map[int]sideToken `json:"added_tokens_decoder"`
		Additional []sideToken       `json:"additional_special_tokens"`
		Extra      json.RawMessage   `json:"extra_special_tokens"` // a list, or an object of named ones
	}
	if err := jsonfile.Decode(contents, &file); err != nil {
		return err
	}
	s.complete = file.Numbered != nil
	for id, token := range file.Numbered {
		s.numbered[id] = token.as(token.Special)
	}
	if err := s.name(contents, "_token"); err != nil {
		return err
	}
	var listed []sideToken
	if bytes.HasPrefix(file.Extra, []byte("{")) {
		if err := s.name(file.Extra, ""); err != nil {
			return err
		}
	} else if file.Extra != nil && json.Unmarshal(file.Extra, &listed) != nil {
		return errors.New("extra_special_tokens must be a list of tokens, or an object of them")
	}
	if len(listed) == 0 && len(s.extra) == 0 { // the older key counts only by itself
		listed = file.Additional
	}
	for _, token := range listed {
		s.extra = append(s.extra, token.as(true))
	}
	return nil
}

// name takes the tokens under the keys of an object that end in suffix, in the file's order.
func (s *sideTokens) name(object json.RawMessage, suffix string) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if start, err := decoder.Token(); err != nil || start != json.Delim('{') {
		return err
	}
	for decoder.More() {
		found, err := decoder.Token()
		var value json.RawMessage
		if err := cmp.Or(err, decoder.Decode(&value)); err != nil {
			return err
		}
		key, _ := found.(string)
		if !strings.HasSuffix(key, suffix) {
			continue
		}
		var token sideToken
		if json.Unmarshal(value, &token) != nil {
			if slices.Contains(standardKeys, key) {
				return fmt.Errorf("%s is %.40s, and must be a token", key, value)
			}
			continue // a switch, such as add_bos_token
		}
		if _, seen := s.named[key]; !seen && !slices.Contains(standardKeys, key) {
			s.keys = append(s.keys, key)
		}
		s.named[key] = token.as(true)
	}
	return nil
}

// nameDefaults gives the class's own token to each key that the files leave out.
func (r *reading) nameDefaults(defaults map[string]string, wanted func(text string) bool) {
	for key, text := range defaults {
		if _, stated := r.named[key]; !stated && wanted(text) {
			r.named[key] = AddedToken{Content: text, Special: true}
		}
	}
}

// addTokens adds the side tokens to the definition, which is that of a tokenizer.json if whole.
func (r *reading) addTokens(whole bool) {
	list := newTokenList(&r.Definition)
	r.nameDefaults(r.class.tokens, func(text string) bool {
		_, known := r.Model.Vocabulary.IDs[text]
		return !whole || known && r.has(configFile)
	})
	if !r.complete { // tokenizer.json overrules added_tokens.json
		for _, token := range r.AddedTokens {
			delete(r.numbered, token.ID)
		}
	}
	var moved []string
	for _, stated := range slices.Sorted(maps.Keys(r.numbered)) {
		token := r.numbered[stated]
		if id := list.add(token, r.complete); id != stated && id != none {
			moved = append(moved, fmt.Sprintf("%q is %d and not %d", token.Content, id, stated))
		}
	}
	if len(moved) > 0 {
		r.warn("", "the stated ids of %d added tokens do not follow on from its vocabulary, "+
			"so they are numbered as transformers numbers them: %s", len(moved), moved[0])
	}
	for _, key := range r.keys {
		list.add(r.named[key], false)
	}
	for _, token := range r.extra {
		list.add(token, false)
	}
}

// tokenList adds tokens to a definition.
type tokenList struct {
	*Definition
	places map[string]int // in AddedTokens
	nextID int
}

func newTokenList(d *Definition) *tokenList {
	list := &tokenList{d, map[string]int{}, len(d.Model.Vocabulary.Scored)}
	for _, id := range d.Model.Vocabulary.IDs {
		list.nextID = max(list.nextID, id+1)
	}
	for place, token := range d.AddedTokens {
		list.places[token.Content] = place
		list.nextID = max(list.nextID, token.ID+1)
	}
	return list
}

// add returns a token's id: the one that it has, or else the next free one. One that was added before keeps its flags
// unless overrule is set.
func (l *tokenList) add(token AddedToken, overrule bool) int {
	if token.Content == "" {
		return none
	}
	if place, added := l.places[token.Content]; added {
		token.ID = l.AddedTokens[place].ID
		if overrule {
			l.AddedTokens[place] = token
		}
		return token.ID
	}
	var known bool
	if token.ID, known = l.Model.Vocabulary.IDs[token.Content]; !known {
		token.ID = l.nextID
		l.nextID++
	}
	l.places[token.Content] = len(l.AddedTokens)
	l.AddedTokens = append(l.AddedTokens, token)
	return token.ID
}
