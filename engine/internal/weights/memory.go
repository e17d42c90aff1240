package weights

import "fmt"

// Parse reads a safetensors file that is already in memory, as an embedded one is. The data must not change afterwards.
func Parse(source string, data []byte) (*Set, error) {
	set := NewSet(source)
	entries, start, err := parseHeader(data, set.Metadata)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	for _, e := range entries {
		stored := data[start+e.Offsets[0] : start+e.Offsets[1]]
		format, err := ParseType(e.DType)
		if err != nil {
			return nil, fmt.Errorf("%s: tensor %s: %w", source, e.name, err)
		}
		if size, err := StoredSize(format, e.Shape); err != nil || size != len(stored) {
			return nil, fmt.Errorf("%s: tensor %s has %d bytes, which do not fit its shape %v", source, e.name, len(stored), e.Shape)
		}
		set.Put(FromBytes(e.name, format, stored, e.Shape...))
	}
	return set, nil
}
