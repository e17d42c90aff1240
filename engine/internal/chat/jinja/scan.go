package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

type tokenKind int

const (
	endToken  tokenKind = iota
	textToken           // between tags
	wordToken           // a name, a keyword, an operator or a tag's delimiter
	stringToken
	numberToken
)

type token struct {
	kind tokenKind
	text string
	line int
}

var (
	tagStart   = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart   = regexp.MustCompile(`^\s*raw\s*(-%}\s*|%})`)
	rawEnd     = regexp.MustCompile(`(\{%[-+]?)\s*endraw\s*[-+]?%}`)
	numberText = regexp.MustCompile(`^\d(_?\d)*(\.\d(_?\d)*)?([eE][-+]?\d+)?`)
	wordText   = regexp.MustCompile(`^([\pL_][\pL\pN_]*|//|\*\*|[=!<>]=|[-+*/%~\[\](){}<>=.:|,])`)
	stringText = regexp.MustCompile(`(?s)^('([^'\\]|\\.)*'|"([^"\\]|\\.)*")`)
)

// scanner cuts a template into tokens.
type scanner struct {
	line   int
	tokens []token

	source string
	at     int
}

func (s *scanner) scan(source string) {
	s.source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	for s.line = 1; ; {
		start := tagStart.FindStringIndex(s.rest())
		if start == nil {
			s.emit(textToken, s.rest())
			s.emit(endToken, "the end of the template")
			return
		}
		opener := s.rest()[start[0]:start[1]]
		s.text(start[0], opener)
		s.skip(len(opener))
		switch opener[1] {
		case '#':
			s.comment()
		case '{':
			s.tag("{{", "}}")
		default:
			if raw := rawStart.FindString(s.rest()); raw != "" {
				s.skip(len(raw))
				s.raw()
			} else {
				s.tag("{%", "%}")
			}
		}
	}
}

func (s *scanner) rest() string { return s.source[s.at:] }

func (s *scanner) skip(length int) {
	s.line += strings.Count(s.rest()[:length], "\n")
	s.at += length
}

func (s *scanner) skipSpace() { s.skip(len(s.rest()) - len(strings.TrimLeftFunc(s.rest(), isSpace))) }

func (s *scanner) emit(kind tokenKind, text string) {
	s.tokens = append(s.tokens, token{kind, text, s.line})
}

// text emits the text before a tag. A minus strips all space before the tag,
// and a block or a comment without a plus strips its own indentation.
func (s *scanner) text(length int, opener string) {
	text := s.rest()[:length]
	lastLine := strings.LastIndexByte(text, '\n') + 1
	startsLine := lastLine > 0 || s.at == 0 || s.source[s.at-1] == '\n'
	if strings.HasSuffix(opener, "-") {
		text = strings.TrimRightFunc(text, isSpace)
	} else if (opener == "{%" || opener == "{#") && startsLine && strings.TrimFunc(text[lastLine:], isSpace) == "" {
		text = text[:lastLine]
	}
	s.emit(textToken, text)
	s.skip(length)
}

// closeTag skips a tag's end of so many bytes. A minus strips all space after
// the tag, and a block or a comment without a plus strips one line break.
func (s *scanner) closeTag(length int) {
	s.skip(length)
	switch closer := s.source[s.at-3 : s.at]; {
	case closer[0] == '-':
		s.skipSpace()
	case closer[0] != '+' && closer[1] != '}' && strings.HasPrefix(s.rest(), "\n"):
		s.skip(1)
	}
}

func (s *scanner) comment() {
	end := strings.Index(s.rest(), "#}")
	if end < 0 {
		fail("a comment is not closed")
	}
	s.closeTag(end + 2)
}

func (s *scanner) raw() {
	end := rawEnd.FindStringSubmatchIndex(s.rest())
	if end == nil {
		fail("a raw block is not closed")
	}
	s.text(end[0], s.rest()[end[2]:end[3]])
	s.closeTag(end[1] - end[0])
}

func (s *scanner) tag(opener, closer string) {
	s.emit(wordToken, opener)
	for braces := 0; ; {
		s.skipSpace()
		rest := s.rest()
		if rest == "" {
			fail("%s is not closed", opener)
		}
		if after, ok := strings.CutPrefix(rest[strings.IndexAny(rest[:1], "-+")+1:], closer); ok && braces == 0 {
			s.emit(wordToken, closer)
			s.closeTag(len(rest) - len(after))
			return
		}
		kind, pattern := wordToken, wordText
		if rest[0] == '"' || rest[0] == '\'' {
			kind, pattern = stringToken, stringText
		} else if '0' <= rest[0] && rest[0] <= '9' {
			kind, pattern = numberToken, numberText
		}
		text := pattern.FindString(rest)
		switch text {
		case "":
			fail("cannot read %.20q", rest)
		case "{":
			braces++
		case "}":
			braces--
		}
		s.emit(kind, text)
		s.skip(len(text))
	}
}

// unquote reads a string literal with Python's escapes, in which an unknown escape keeps its backslash.
func unquote(literal string) string {
	var out strings.Builder
	for rest := literal[1 : len(literal)-1]; ; {
		plain, escape, found := strings.Cut(rest, `\`)
		out.WriteString(plain)
		if !found {
			return out.String()
		}
		length := 1
		digits := map[byte]int{'x': 2, 'u': 4, 'U': 8}[escape[0]]
		switch simple := strings.IndexByte(`\'"abfnrtv`, escape[0]); {
		case simple >= 0:
			out.WriteByte("\\'\"\a\b\f\n\r\t\v"[simple])
		case digits > 0:
			length = min(1+digits, len(escape))
			code, err := strconv.ParseUint(escape[1:length], 16, 32)
			if err != nil || length <= digits || !utf8.ValidRune(rune(code)) {
				fail(`the escape \%s is not valid`, escape[:length])
			}
			out.WriteRune(rune(code))
		case '0' <= escape[0] && escape[0] <= '7':
			octal := escape[:min(3, len(escape))]
			length = len(octal) - len(strings.TrimLeft(octal, "01234567"))
			code, _ := strconv.ParseUint(octal[:length], 8, 32) // its digits were just checked
			out.WriteRune(rune(code))
		case escape[0] == 'N':
			fail(`the escape \N is not supported`)
		case escape[0] != '\n':
			out.WriteByte('\\')
			length = 0
		}
		rest = escape[length:]
	}
}
