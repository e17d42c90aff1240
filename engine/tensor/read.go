package tensor

import (
	"archive/zip"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Read reads a file that holds one tensor, besides any empty ones: .npy, .npz, safetensors or PyTorch's, whatever its
// name. Floats, integers and booleans all become float32. No code in a file is ever run.
func Read(file string) (*Tensor, error) { return Reader{}.Read(file) }

// ReadAll reads every tensor of a .npz, safetensors or PyTorch file, by name, as float32.
// A tensor in nested dicts or lists is named by their keys, joined by dots.
func ReadAll(file string) (map[string]*Tensor, error) { return Reader{}.ReadAll(file) }

// Reader is Read and ReadAll with warnings.
type Reader struct {
	// OnWarning, if set, hears of each tensor with integers that float32 rounds, or with floats that are too large for it.
	// It also hears of each array of a .npz file that is left out because it holds text, times or Python objects.
	OnWarning func(message string)
}

// Read is the function Read, with warnings.
func (r Reader) Read(file string) (*Tensor, error) {
	all, err := r.ReadAll(file)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(all))
	// ComfyUI marks a latent's version with an empty tensor.
	full := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return all[name].Len() == 0 })
	switch {
	case len(full) == 1:
		return all[full[0]], nil
	case len(names) == 1:
		return all[names[0]], nil
	case len(names) == 0:
		return nil, fmt.Errorf("%s holds no tensor", file)
	}
	return nil, fmt.Errorf("%s holds %d tensors, not one: read them all, and pick one by name, such as %q",
		file, len(names), names[0])
}

// ReadAll is the function ReadAll, with warnings.
func (r Reader) ReadAll(file string) (map[string]*Tensor, error) {
	c := &collection{Reader: r, file: file, tensors: map[string]*Tensor{}}
	if err := c.read(); err != nil {
		return nil, err
	}
	return c.tensors, nil
}

// collection is the tensors of a file that is being read.
type collection struct {
	Reader
	file    string
	tensors map[string]*Tensor
	bytes   int64
}

func (c *collection) read() error {
	handle, err := os.Open(c.file)
	if err != nil {
		return err
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil {
		return err
	}
	stream := bufio.NewReader(handle)
	start, _ := stream.Peek(len(npyMagic)) // a folder or a short file is left to the last reader
	if weights.IsZip(start) {
		archive, err := weights.OpenZip(handle, info.Size())
		if err != nil {
			return c.named(err)
		}
		if !slices.ContainsFunc(archive.File, func(f *zip.File) bool { return strings.HasSuffix(f.Name, "/data.pkl") }) {
			return c.named(c.readNPZ(archive))
		}
	}
	if string(start) == npyMagic {
		return c.named(c.readNPY(stream, info.Size()))
	}
	err = c.readMapped()
	if err != nil && !weights.IsZip(start) && (hasExtension(c.file, ".npy") || hasExtension(c.file, ".npz")) {
		return fmt.Errorf("%s: not a .npy file, nor a .npz one: it starts with %q", c.file, start)
	}
	return err
}

func (c *collection) named(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", c.file, err)
	}
	return nil
}

// reserve counts memory that the result needs, and refuses it once the total is sure not to fit.
func (c *collection) reserve(bytes int64) error {
	c.bytes += bytes
	return host.CheckMemory("reading it", c.bytes)
}

func (c *collection) add(name string, x *Tensor, lost int) {
	c.tensors[name] = x
	if lost > 0 && c.OnWarning != nil {
		c.OnWarning(fmt.Sprintf("%s: %d of the %d values of %q changed as they became float32, "+
			"which holds every integer only up to 16777216, and no number past 3.4e38", c.file, lost, x.Len(), name))
	}
}

func (c *collection) readNPY(stream *bufio.Reader, size int64) error {
	if err := c.reserve(size); err != nil {
		return err
	}
	content := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := content.ReadFrom(stream); err != nil {
		return err
	}
	x, lost, err := decodeNPY(content.Bytes())
	if err == nil {
		c.add("tensor", x, lost)
	}
	return err
}

// readNPZ reads an archive of NAME.npy. It leaves out what is no number, such as labels, unless there is nothing else.
func (c *collection) readNPZ(archive *zip.Reader) error {
	const maxArrays = 1 << 18
	if len(archive.File) > maxArrays {
		return fmt.Errorf("it holds %d arrays, and the limit is %d", len(archive.File), maxArrays)
	}
	var omitted []error
	for _, member := range archive.File {
		name := strings.TrimSuffix(member.Name, ".npy")
		if c.tensors[name] != nil {
			return fmt.Errorf("it holds two arrays named %.100q", name)
		}
		if err := host.CheckMemory("reading it", c.bytes+int64(member.UncompressedSize64)); err != nil {
			return err
		}
		content, err := weights.Unzip(member)
		if err != nil {
			return err
		}
		x, lost, err := decodeNPY(content)
		if err != nil {
			err = fmt.Errorf("its member %.100s: %w", member.Name, err)
			if !errors.Is(err, errNotNumbers) {
				return err
			}
			omitted = append(omitted, err)
			continue
		}
		if err := c.reserve(int64(valueBytes * x.Len())); err != nil {
			return err
		}
		c.add(name, x, lost)
	}
	for _, err := range omitted {
		if len(c.tensors) == 0 {
			return err
		}
		if c.OnWarning != nil {
			c.OnWarning(fmt.Sprintf("%s: left out %v", c.file, err))
		}
	}
	return nil
}

// readMapped reads what a model's weights may be: safetensors or PyTorch's files, their index or their folder.
func (c *collection) readMapped() error {
	set, err := weights.OpenWhole(c.file)
	if err != nil {
		return err
	}
	defer set.Close()
	shapes := map[string][]int{}
	for _, name := range set.Names() {
		if shapes[name], err = set.Shape(name); err != nil {
			return err
		}
		if err := c.reserve(int64(valueBytes * product(shapes[name]))); err != nil {
			return c.named(err)
		}
	}
	for _, name := range set.Names() {
		values, lost := set.Values(name)
		c.add(name, &Tensor{shapes[name], values}, lost)
	}
	return set.CheckUnchanged()
}
