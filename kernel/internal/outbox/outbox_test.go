package outbox

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheLimitRefusesItemsUntilTheyAreTaken(t *testing.T) {
	box := New[string](10)
	assert.True(t, box.Put("huge", 100), "one item of any size fits")
	assert.False(t, box.Put("small", 1))
	assert.Equal(t, []string{"huge"}, box.Take())

	assert.True(t, box.Put("a", 5) && box.Put("b", 5))
	box.Close()
	assert.False(t, box.Put("late", 0))
	assert.Equal(t, []string{"a", "b"}, box.Take())
	assert.Empty(t, box.Take())
}
