// Panics inside two calls that the compiler inlines.
package main

import "os"

func gramsOf(parcels []int, index int) int { return parcels[index] }

func weigh(parcels []int, index int) int { return gramsOf(parcels, index) + 20 }

//go:noinline
func load(parcels []int) int { return weigh(parcels, len(os.Args)+7) }

func main() { os.Exit(load([]int{500, 750})) }
