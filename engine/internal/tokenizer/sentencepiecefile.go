package tokenizer

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// maxModelBytes bounds the tokens and the merges among them. Gemma 3's file, with 262,144 tokens, has 4.7 MB.
const maxModelBytes = 16 << 20

// The types of a SentencePiece token, and of its model.
const (
	normalPiece  = 1
	unknownPiece = 2
	controlPiece = 3
	userPiece    = 4

	unigramModel = 1
	bpeModel     = 2
)

var errNotSentencePiece = errors.New("it is cut short, or is no SentencePiece model " +
	"(tiktoken's files of this name are not read)")

// sentencePieceModel is what matters of the protocol buffer in a tokenizer.model.
type sentencePieceModel struct {
	pieces []ScoredToken
	types  []uint64 // of the pieces

	kind                        uint64
	byteFallback, spaceIsSuffix bool
	named                       map[string]string // by keys such as "bos_token"

	characterMap                       []byte
	prefixed, dropsSpaces, marksSpaces bool
}

// field is one field of a message: a number or some bytes, by its type.
type field struct {
	tag    protowire.Number
	number uint64
	bytes  []byte
}

func eachField(message []byte, visit func(field) error) error {
	for len(message) > 0 {
		tag, kind, size := protowire.ConsumeTag(message)
		if size < 0 {
			return errNotSentencePiece
		}
		message = message[size:]
		f := field{tag: tag}
		switch kind {
		case protowire.VarintType:
			f.number, size = protowire.ConsumeVarint(message)
		case protowire.Fixed32Type:
			var bits uint32
			bits, size = protowire.ConsumeFixed32(message)
			f.number = uint64(bits)
		case protowire.Fixed64Type:
			f.number, size = protowire.ConsumeFixed64(message)
		case protowire.BytesType:
			f.bytes, size = protowire.ConsumeBytes(message)
		default:
			return errNotSentencePiece
		}
		if size < 0 {
			return errNotSentencePiece
		}
		message = message[size:]
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}

// parseSentencePiece reads a ModelProto. The tags are those of sentencepiece_model.proto.
func parseSentencePiece(data []byte) (*sentencePieceModel, error) {
	m := &sentencePieceModel{
		kind: unigramModel, prefixed: true, dropsSpaces: true, marksSpaces: true,
		named: map[string]string{"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"},
	}
	trained := false
	err := eachField(data, func(f field) error {
		switch f.tag {
		case 1: // pieces
			return m.addPiece(f.bytes)
		case 2: // trainer_spec
			trained = true
			return eachField(f.bytes, m.setTraining)
		case 3: // normalizer_spec
			return eachField(f.bytes, m.setNormalizing)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(m.pieces) == 0 || !trained: // the settings come last
		return nil, errNotSentencePiece
	case m.kind != unigramModel && m.kind != bpeModel:
		return nil, fmt.Errorf("its model_type is %d, and only unigram and BPE are supported", m.kind)
	case m.spaceIsSuffix:
		return nil, errors.New("treat_whitespace_as_suffix is not supported")
	}
	return m, nil
}

func (m *sentencePieceModel) addPiece(message []byte) error {
	piece, kind := ScoredToken{}, uint64(normalPiece)
	err := eachField(message, func(f field) error {
		switch f.tag {
		case 1: // piece
			piece.Text = string(f.bytes)
		case 2: // score
			piece.Score = float64(math.Float32frombits(uint32(f.number)))
		case 3: // type
			kind = f.number
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case piece.Text == "" || len(piece.Text) > maxTokenBytes || !utf8.ValidString(piece.Text):
		return fmt.Errorf("token %d must be from 1 to %d bytes of UTF-8", len(m.pieces), maxTokenBytes)
	}
	m.pieces, m.types = append(m.pieces, piece), append(m.types, kind)
	return nil
}

func (m *sentencePieceModel) setTraining(f field) error {
	switch f.tag {
	case 3: // model_type
		m.kind = f.number
	case 24: // treat_whitespace_as_suffix
		m.spaceIsSuffix = f.number != 0
	case 35: // byte_fallback
		m.byteFallback = f.number != 0
	case 45: // unk_piece
		m.named["unk_token"] = string(f.bytes)
	case 46: // bos_piece
		m.named["bos_token"] = string(f.bytes)
	case 47: // eos_piece
		m.named["eos_token"] = string(f.bytes)
	}
	return nil
}

func (m *sentencePieceModel) setNormalizing(f field) error {
	switch f.tag {
	case 2: // precompiled_charsmap
		m.characterMap = f.bytes
	case 3: // add_dummy_prefix
		m.prefixed = f.number != 0
	case 4: // remove_extra_whitespaces
		m.dropsSpaces = f.number != 0
	case 5: // escape_whitespaces
		m.marksSpaces = f.number != 0
	}
	return nil
}
