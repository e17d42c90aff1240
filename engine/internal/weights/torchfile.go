package weights

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/weights/pickle"
)

// torchFile is what torch.save wrote: a pickle, and the storages that its tensors are views of.
type torchFile struct {
	root      any
	storages  map[string]Span // by key
	bigEndian bool
}

// legacyMagic is the number that a file from before PyTorch 1.6 starts with, as a pickle holds it.
const legacyMagic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"

func isPickle(data []byte) bool {
	return len(data) > 2 && data[0] == 0x80 && 2 <= data[1] && data[1] <= 5
}

// readTorchZip reads an archive of NAME/data.pkl and NAME/data/KEY.
func readTorchZip(file *File) (*torchFile, error) {
	archive, err := OpenZip(bytes.NewReader(file.Bytes()), int64(len(file.Bytes())))
	if err != nil {
		return nil, err
	}
	t := &torchFile{storages: map[string]Span{}}
	var index []byte
	for _, member := range archive.File {
		_, name, _ := strings.Cut(member.Name, "/")
		if name == "constants.pkl" {
			return nil, errors.New("it is a TorchScript program; save its state_dict() instead")
		}
		if name != "data.pkl" && name != "byteorder" && path.Dir(name) != "data" {
			continue
		}
		span, err := locate(file, member)
		if err != nil {
			return nil, err
		}
		switch contents := span.File.Bytes()[span.Offset:][:span.Size]; name {
		case "data.pkl":
			index = contents
		case "byteorder":
			t.bigEndian = string(contents) == "big"
		default:
			t.storages[path.Base(name)] = span
		}
	}
	if index == nil {
		return nil, errors.New("it is a zip archive with no data.pkl, so torch.save did not write it")
	}
	t.root, _, err = pickle.Load(index, allowGlobal)
	return t, err
}

// locate finds a member's bytes. PyTorch compresses none, but a tool that repacked the archive may have.
func locate(file *File, member *zip.File) (Span, error) {
	if member.Method != zip.Store {
		data, err := Unzip(member)
		return Span{File: &File{Path: file.Path, data: data}, Size: len(data)}, err
	}
	offset, err := member.DataOffset()
	if length := int64(len(file.Bytes())); err != nil || offset < 0 || offset > length ||
		member.UncompressedSize64 > uint64(length-offset) {
		return Span{}, fmt.Errorf("its member %.100s lies outside the file: it is truncated or corrupt", member.Name)
	}
	return Span{file, int(offset), int(member.UncompressedSize64)}, nil
}

// readTorchLegacy reads five pickles (the magic number, a version, the writer's system, the contents and the storages'
// keys), and then each storage after its count of elements. All of it is little-endian.
func readTorchLegacy(file *File) (*torchFile, error) {
	data, at := file.Bytes(), 0
	if !bytes.Contains(data[:min(len(data), 32)], []byte(legacyMagic)) {
		return nil, errors.New("it is a pickle that torch.save did not write; save its tensors with torch.save")
	}
	var parts [5]any
	for i := range parts {
		value, length, err := pickle.Load(data[at:], allowGlobal)
		if err != nil {
			return nil, err
		}
		parts[i], at = value, at+length
	}
	t := &torchFile{root: parts[3], storages: map[string]Span{}}
	views, err := findViews(t.root)
	if err != nil {
		return nil, err
	}
	sizes := map[string]int{} // of an element, which only the tensors say
	for _, v := range views {
		sizes[v.storage] = v.storageElement
	}
	keys, _ := parts[4].(*pickle.List)
	if keys == nil {
		return nil, errors.New("it has no list of storages: the file is corrupt")
	}
	for _, item := range keys.Items {
		key, _ := item.(string)
		size := sizes[key]
		if size == 0 {
			return nil, fmt.Errorf("its storage %.40q belongs to no tensor that can be read; "+
				"save it again with a later PyTorch", key)
		}
		rest := data[at:]
		if len(rest) < lengthBytes || binary.LittleEndian.Uint64(rest) > uint64((len(rest)-lengthBytes)/size) {
			return nil, fmt.Errorf("its storage %.40q ends after the file does: it is truncated; download it again", key)
		}
		span := Span{file, at + lengthBytes, int(binary.LittleEndian.Uint64(rest)) * size}
		t.storages[key], at = span, span.Offset+span.Size
	}
	return t, nil
}

// readTorch adds the tensors of a PyTorch file that wanted accepts.
func (s *Set) readTorch(file *File, wanted func(name string) bool) error {
	read := readTorchLegacy
	if IsZip(file.Bytes()) {
		read = readTorchZip
	}
	t, err := read(file)
	if err != nil {
		return err
	}
	if !s.whole {
		t.root = stateDict(t.root)
	}
	views, err := findViews(t.root)
	if err != nil {
		return err
	}
	for _, v := range views {
		if !wanted(v.name) {
			continue
		}
		number, ok := FindNumber(v.number)
		if !ok {
			s.refuse(v.name, unreadable(file.Path, v.name, v.number))
			continue
		}
		a := &array{number: number, bigEndian: t.bigEndian, shape: v.shape, strides: v.strides}
		if v.own != nil {
			a.bigEndian = v.bigEndian
		}
		if a.span, err = v.within(t.storages, number.Size); err != nil {
			return fmt.Errorf("tensor %s: %w", v.name, err)
		}
		if err := s.putArray(file.Path, v.name, a); err != nil {
			return err
		}
	}
	return nil
}
