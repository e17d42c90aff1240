package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"image"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/preprocess"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// imageMark is where a picture goes in a message.
const imageMark = "<image>"

// Image shows a picture to a model that reads pictures; give it once for each. In a chat each goes where a message says <image>,
// or else they all go before the first user message. With token ids from ChatPrompt, give the same pictures again.
// For Chat, ChatPrompt, Generate, Logits, Trace, Cache, Probe, Compare and Profile.
func Image(picture image.Image) Option {
	const calls = inSampling | inChatPrompt | inLogits | inTrace | inCache | inProbe | inCompare | inProfile
	return option("Image", calls, func(s *settings) error {
		if err := host.CheckImage(picture); err != nil {
			return err
		}
		s.pictures = append(s.pictures, picture)
		return nil
	})
}

// cutPictures plans the tiles of each picture.
func (m *Model) cutPictures(pictures []image.Image) ([]cutPicture, error) {
	if len(pictures) == 0 {
		return nil, nil
	}
	if m.vision == nil {
		return nil, m.errBlind()
	}
	processor, err := preprocess.Read(m.family.files.File)
	if err != nil {
		return nil, err
	}
	cuts := make([]cutPicture, len(pictures))
	for i, picture := range pictures {
		c := cutPicture{picture: picture, processor: processor}
		if c.Cut, err = processor.Cut(picture.Bounds().Size()); err == nil {
			c.grid, err = m.vision.Grid(c.Tiles[0])
		}
		if err != nil {
			return nil, err
		}
		cuts[i] = c
	}
	return cuts, nil
}

// cutPicture is a picture and the plan of its tiles, which are all of one size.
type cutPicture struct {
	preprocess.Cut
	picture   image.Image
	processor *preprocess.Processor
	grid      image.Point // the columns and rows of a tile's tokens
}

func (c cutPicture) tiles() []preprocess.Tile { return c.processor.Tiles(c.picture, c.Cut) }

// renderPictures applies the chat template of a model that reads pictures, and writes out each picture's placeholders.
func (m *Model) renderPictures(template *chat.Template, messages []chat.Message, values map[string]any, pictures []image.Image) (string, error) {
	cuts, err := m.cutPictures(pictures)
	if err != nil {
		return "", err
	}
	marks := 0
	for _, message := range messages {
		marks += strings.Count(message.Content, imageMark)
	}
	if first := slices.IndexFunc(messages, func(m chat.Message) bool { return m.Role == "user" }); marks == 0 && first >= 0 {
		messages[first].Content, marks = strings.Repeat(imageMark, len(cuts))+messages[first].Content, len(cuts)
	}
	if marks != len(cuts) {
		return "", fmt.Errorf("the messages have places for %d pictures, but %d were given: write %s once for each Image, or not at all", marks, len(cuts), imageMark)
	}
	for i, message := range messages { // some of these templates take only lists of parts, even for plain text
		for j, text := range strings.Split(message.Content, imageMark) {
			if j > 0 {
				messages[i].Parts = append(messages[i].Parts, chat.Part{Type: "image"})
			}
			if text != "" || message.Content == "" {
				messages[i].Parts = append(messages[i].Parts, chat.Part{Type: "text", Text: text})
			}
		}
	}
	text, err := template.Render(messages, values)
	if err != nil {
		return "", err
	}
	t, err := m.family.files.Tokenizer()
	if err != nil {
		return "", err
	}
	placeholder := t.Spelling(m.vision.Token)
	pieces := strings.Split(text, placeholder)
	if placeholder == "" || len(pieces) != len(cuts)+1 {
		return "", fmt.Errorf("for %d pictures, the chat template wrote the placeholder %q (token %d) %d times: keep it out of the messages, and pictures out of system messages",
			len(cuts), placeholder, m.vision.Token, len(pieces)-1)
	}
	for i, c := range cuts {
		pieces[i] += c.Text(strings.Repeat(placeholder, c.grid.X*c.grid.Y))
	}
	return strings.Join(pieces, ""), nil
}

// prompted returns a prompt's ids, and the model to run them on: m, or for pictures a copy that holds them for this call.
func (m *Model) prompted(ctx context.Context, prompt any, s *settings) (*Model, []int, error) {
	if m.isTower {
		return m.promptedTower(prompt, s)
	}
	ids, err := m.tokens(prompt)
	if err != nil {
		return nil, nil, err
	}
	cuts, err := m.cutPictures(s.pictures)
	if err != nil || m.vision == nil {
		return m, ids, err
	}
	v := &viewing{model: m, settings: s, tileAt: make([]int, len(ids)), tokenAt: make([]int, len(ids))}
	grids, err := v.placeTiles(ids, cuts)
	if err != nil || len(cuts) == 0 {
		return m, ids, err
	}
	key := sha256.New()
	for _, c := range cuts {
		for _, tile := range c.tiles() {
			if err := ctx.Err(); err != nil {
				return nil, nil, err
			}
			_, _ = fmt.Fprint(key, tile.Size) // a hash takes any write
			key.Write(weights.Encode(weights.F32, tile.Values))
			v.tiles = append(v.tiles, viewedTile{Tile: tile, grid: c.grid})
		}
	}
	if m.towerOptions != nil { // a patch in the tower may not do the same twice
		_, _ = fmt.Fprint(key, serial.Add(1))
	}
	return m.laidOut(&runner.Layout{
		Key: string(key.Sum(nil)), Graph: m.vision.Graph, Positions: m.vision.Positions(ids, grids), Inputs: v.inputs,
	}), ids, nil
}

// laidOut returns a copy of the model that lives for one call, while m is entered.
func (m *Model) laidOut(layout *runner.Layout) *Model {
	copied := &Model{Config: m.Config, variant: m.variant, form: m.form, family: m.family, device: m.device, runner: m.runner, claim: m.claim}
	copied.runner.Layout = layout
	return copied
}

// viewing is the pictures of one prompt. The tower reads a tile only when its tokens run, so not if the cache has them.
type viewing struct {
	model    *Model
	settings *settings
	tiles    []viewedTile

	tileAt, tokenAt []int // for each slot, its tile and its token in that tile; the tile of text is -1
}

type viewedTile struct {
	preprocess.Tile
	grid     image.Point
	features [][][]float32 // by feature and token; nil until the tower has run
}

var errPlaceholders = errors.New("take the ids from ChatPrompt, and give this call the same Image options")

// placeTiles finds each tile's run of placeholders, and returns the tiles' grids.
func (v *viewing) placeTiles(ids []int, cuts []cutPicture) (grids []image.Point, err error) {
	wanted, found := 0, 0
	for _, c := range cuts {
		grids, wanted = append(grids, slices.Repeat([]image.Point{c.grid}, len(c.Tiles))...), wanted+len(c.Tiles)*c.grid.X*c.grid.Y
	}
	tile, token := 0, 0
	for slot, id := range ids {
		if v.tileAt[slot] = -1; id != v.model.vision.Token {
			if token > 0 {
				return nil, fmt.Errorf("a picture's placeholders end early, at position %d: %w", slot, errPlaceholders)
			}
			continue
		}
		if found++; tile < len(grids) {
			v.tileAt[slot], v.tokenAt[slot] = tile, token
			if token++; token == grids[tile].X*grids[tile].Y {
				tile, token = tile+1, 0
			}
		}
	}
	if found != wanted {
		return nil, fmt.Errorf("the prompt has %d placeholders for pictures, but the %d pictures given need %d: %w", found, len(cuts), wanted, errPlaceholders)
	}
	return grids, nil
}

func (v *viewing) inputs(ctx context.Context, from, to int) (map[string][]float32, error) {
	tokens := make([][][]float32, to-from)
	for slot := from; slot < min(to, len(v.tileAt)); slot++ {
		index := v.tileAt[slot]
		if index < 0 {
			continue
		}
		tile := &v.tiles[index]
		if tile.features == nil {
			var err error
			if tile.features, err = v.model.readTile(ctx, tile.Tile, tile.grid, v.settings.warn); err != nil {
				return nil, fmt.Errorf("the vision tower, on a tile of %d×%d: %w", tile.Size.X, tile.Size.Y, err)
			}
			if len(v.tiles) > 1 {
				v.settings.report(Progress{Task: "pictures", Unit: "tiles", Done: int64(index + 1), Total: int64(len(v.tiles))})
			}
		}
		for _, feature := range tile.features {
			tokens[slot-from] = append(tokens[slot-from], feature[v.tokenAt[slot]])
		}
	}
	return v.model.vision.Inputs(tokens), nil
}
