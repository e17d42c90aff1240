package weights

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/dopplernb/dopplernb/engine/internal/host"
)

// IsZip reports whether a file that starts so is a zip archive.
func IsZip(start []byte) bool {
	return bytes.HasPrefix(start, []byte("PK\x03\x04")) || bytes.HasPrefix(start, []byte("PK\x05\x06"))
}

// OpenZip lists an archive, and refuses one whose compressed members could not all be held.
func OpenZip(file io.ReaderAt, size int64) (*zip.Reader, error) {
	const maxDeflateRatio = 1032
	archive, err := zip.NewReader(file, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // no member's name is used as a path
		return nil, fmt.Errorf("its zip archive is truncated or corrupt (%w); download or save it again", err)
	}
	var total, inflated uint64
	for _, member := range archive.File {
		limit := uint64(size) * maxDeflateRatio
		total += min(member.UncompressedSize64, limit+1)
		if total > limit {
			return nil, fmt.Errorf("its members claim more than an archive of %d bytes can hold: "+
				"the file is corrupt", size)
		}
		if member.Method != zip.Store {
			inflated += member.UncompressedSize64
		}
	}
	return archive, host.CheckMemory("unpacking it", int64(inflated))
}

// Unzip returns a member of an archive that OpenZip accepted, and checks its checksum.
func Unzip(member *zip.File) ([]byte, error) {
	reader, err := member.Open()
	if err != nil {
		return nil, fmt.Errorf("its member %.100s cannot be unpacked: %w", member.Name, err)
	}
	defer reader.Close()
	data, err := io.ReadAll(reader) // which grows with what is there, and not with what is claimed
	if err != nil {
		return nil, fmt.Errorf("its member %.100s is truncated or corrupt: %w", member.Name, err)
	}
	return data, nil
}
