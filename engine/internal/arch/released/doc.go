// Package released has only tests. They give each family a checkpoint with the sizes and tensor names of a released
// model and random weights, since kernels that are right at a width of 18 can still be wrong at one of 2,816.
package released
